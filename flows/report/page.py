"""Renders the self-contained HTML page of a report, a study, a comparison or an audit."""

import html
import math
import re
from pathlib import Path
from typing import Any

import jinja2

from common.cases import Case
from flows.report import formats, glossary, install, ranking
from flows.report.outcomes import Outcomes
from flows.report.provenance import Provenance, without_locations
from flows.report.statistics import LEVEL, POWER
from flows.report.tables import overlap_note, p_value

# Explanations are stored in chunks of this many cases. The browser parses a chunk only when it shows one of its cases.
EXPLAINED_CHUNK = 500
# Replaces an infinite score, which JSON cannot represent.
LARGEST_SCORE = 1e30


def render_page(
    template: str, sets: list[Outcomes], extras: dict[str, dict[str, Any]], provenance: Provenance, **contents: Any
) -> bytes:
    """Renders a page.

    Args:
        template: The name of a file in `templates/`.
        sets: The outcomes on each set. The page's findings are about the first set.
        extras: By set name, the optional `generated`, `explained` and `lists` for the case browser.
        provenance: How to reproduce the page.
        **contents: The template's other variables.
    """
    data = {
        "level": LEVEL,
        "power": POWER,
        "explainedChunk": EXPLAINED_CHUNK,
        "sets": [_set_data(outcomes, extras.get(outcomes.name, {})) for outcomes in sets],
    }
    explained = [extras.get(outcomes.name, {}).get("explained", []) for outcomes in sets]
    page = _environment().get_template(template)
    return page.render(main=sets[0], data=data, explained=explained, provenance=provenance, **contents).encode()


def _environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {
        "markdown": formats.as_markdown,
        "latex": formats.as_latex,
        "p_value": p_value,
        "overlap_note": overlap_note,
        "sections": _sections,
        "portable": without_locations,
        "grouped": "{:,}".format,
        "percent": lambda share: f"{100 * share:.1f}",
        "describe_rule": glossary.describe_rule,
    }
    templates.globals |= {
        "version": install.version(),
        "source_folder": install.SOURCE,
        "ticks": _ticks,
        "groups_of": ranking.groups_of,
        "between_groups": ranking.between_groups,
    }
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def _sections(body: str) -> list[tuple[str, str]]:
    """Returns each section's id and heading, for the menu."""
    return [
        (anchor, html.unescape(re.sub("<.*?>", "", title)))
        for anchor, title in re.findall('<h2 id="(.+?)">(.+?)</h2>', str(body))
    ]


def _ticks(low: float, high: float) -> list[int]:
    """Returns round percentages for the axis of a chart, between two accuracies from 0 to 1."""
    step = next((step for step in (2, 5, 10, 20) if 100 * (high - low) / step <= 4), 25)
    return [tick for tick in range(0, 101, step) if low <= tick / 100 <= high]


def _set_data(outcomes: Outcomes, extras: dict[str, Any]) -> dict[str, Any]:
    """Returns the data that the page's scripts need for one set."""
    return {
        "name": outcomes.name,
        "cases": [[case.id, case.context, case.endings] for case in map(Case.joined, outcomes.cases)],
        "answers": outcomes.answers,
        "systems": [_system_data(outcomes, system) for system in outcomes.systems],
        "comparisons": [comparison._asdict() for comparison in outcomes.comparisons],
        "generated": extras.get("generated", []),
        "lists": [{"name": name, "indices": indices} for name, indices in extras.get("lists", {}).items()],
    }


def _system_data(outcomes: Outcomes, system: str) -> dict[str, Any]:
    choices = outcomes.column("choice", system)
    return {
        "name": system,
        "rule": outcomes.headline[system],
        "seeds": len(choices),
        "accuracy": outcomes.figure(system)["accuracy"] if outcomes.answers else None,
        "overlap": overlap_note(outcomes.figure(system)) if outcomes.answers else "",
        "choices": choices[0].tolist(),
        "scores": [scores and list(map(_rounded_score, scores)) for scores in outcomes.scores(system)],
    }


def _rounded_score(score: float) -> float:
    """Rounds to five significant digits, which keeps the page small."""
    return float(f"{score:.5g}") if math.isfinite(score) else math.copysign(LARGEST_SCORE, score)
