"""The one self-contained page, which a report, a study and a comparison each fill out."""

import html
import math
import re
from pathlib import Path
from typing import Any

import jinja2

from common.cases import Case
from flows.report import formats, install, provenance, ranking
from flows.report.outcomes import Outcomes
from flows.report.statistics import LEVEL, POWER
from flows.report.tables import overlap_note, p_value

# The browser parses so many cases' explanations at a time, once one of them is shown.
EXPLAINED_CHUNK = 500
LARGEST_SCORE = 1e30


def render_page(template: str, sets: list[Outcomes], extras: dict[str, dict[str, Any]], **contents: Any) -> bytes:
    """Renders a page that leads with the first set. `extras` has each set's `generated`, `explained` and `lists`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"markdown": formats.as_markdown, "latex": formats.as_latex, "p_value": p_value}
    templates.filters |= {"overlap_note": overlap_note}
    templates.filters |= {"sections": _sections, "portable": provenance.without_locations}
    templates.globals |= {"version": install.version(), "source_folder": install.SOURCE, "ticks": _ticks}
    templates.filters |= {"grouped": "{:,}".format, "percent": lambda share: f"{100 * share:.1f}"}
    templates.globals |= {"groups_of": ranking.groups_of, "between_groups": ranking.between_groups}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    data = {
        "level": LEVEL,
        "power": POWER,
        "explainedChunk": EXPLAINED_CHUNK,
        "sets": [_browsable(outcomes, extras.get(outcomes.name, {})) for outcomes in sets],
    }
    explained = [extras.get(outcomes.name, {}).get("explained", []) for outcomes in sets]
    return templates.get_template(template).render(main=sets[0], data=data, explained=explained, **contents).encode()


def _sections(body: str) -> list[tuple[str, str]]:
    """Returns each section's id and heading, for the menu."""
    return [
        (anchor, html.unescape(re.sub("<.*?>", "", title)))
        for anchor, title in re.findall('<h2 id="(.+?)">(.+?)</h2>', str(body))
    ]


def _ticks(low: float, high: float) -> list[int]:
    """Returns a few round percentages between two shares."""
    step = next((step for step in (2, 5, 10, 20) if 100 * (high - low) / step <= 4), 25)
    return [tick for tick in range(0, 101, step) if low <= tick / 100 <= high]


def _browsable(outcomes: Outcomes, extras: dict[str, Any]) -> dict[str, Any]:
    """Returns what the page's script needs of one set."""
    return {
        "name": outcomes.name,
        "cases": [[case.id, case.context, case.endings] for case in map(Case.joined, outcomes.cases)],
        "answers": outcomes.answers,
        "systems": [_choices(outcomes, system) for system in outcomes.systems],
        "comparisons": [comparison._asdict() for comparison in outcomes.comparisons],
        "generated": extras.get("generated", []),
        "lists": [{"name": name, "places": places} for name, places in extras.get("lists", {}).items()],
    }


def _choices(outcomes: Outcomes, system: str) -> dict[str, Any]:
    choices = outcomes.column("choice", system)
    return {
        "name": system,
        "rule": outcomes.headline[system],
        "seeds": len(choices),
        "accuracy": outcomes.figure(system)["accuracy"] if outcomes.answers else None,
        "overlap": overlap_note(outcomes.figure(system)) if outcomes.answers else "",
        "choices": choices[0].tolist(),
        "scores": [scores and list(map(_brief, scores)) for scores in outcomes.scores(system)],
    }


def _brief(score: float) -> float:
    """Rounds to five digits, which keeps the page small. JSON has no infinity."""
    return float(f"{score:.5g}") if math.isfinite(score) else math.copysign(LARGEST_SCORE, score)
