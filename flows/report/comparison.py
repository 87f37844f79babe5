"""What `compare` found: as JSON, as text, and as the report's page."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from common import files
from common.errors import InputError
from flows.comparing import Compared, Say, compare
from flows.configuration.request import DEFAULT_PRESET, Request
from flows.report import provenance
from flows.report.findings import story_use_rows, with_interval
from flows.report.outcomes import Outcomes
from flows.report.page import render_page
from flows.report.paired import LEVEL, POWER, Comparison
from flows.report.tables import Row, as_text, input_row, p_value

LABELS = {True: "supervised", False: "none", None: "not known"}


def compare_and_write(
    request: Request, location: str, given: Sequence[str], html: str | None, trust_code: bool, say: Say
) -> Outcomes:
    if html:
        _require_place_for_page(html, [location, *given])
    compared = compare(request, location, given, say, trust_code, with_control=bool(html))
    if html:
        _write_page(html, compared, request, location, given)
    return compared.outcomes


def as_json(outcomes: Outcomes) -> dict[str, Any]:
    systems = [
        {"name": name, **outcomes.figure(name), "supervised": outcomes.supervised.get(name)}
        for name in outcomes.systems
    ]
    for system in systems:
        del system["by_seed"]
    return {"systems": systems, "comparisons": [comparison._asdict() for comparison in outcomes.comparisons]}


def as_report(outcomes: Outcomes) -> str:
    parts = [as_text(_accuracy_rows(outcomes))]
    legend = f"In percent of {len(outcomes.cases):,} cases, with 95% intervals."
    if comparisons := outcomes.comparisons:
        parts.append(as_text(list(map(_comparison_row, comparisons))))
        legend += " p is McNemar's exact test, with Holm's correction for the number of pairs."
    if any(comparison.detectable for comparison in comparisons):
        legend += f"\nA true lead of that size would be significant {POWER:.0%} of the time on this many cases."
    return "\n\n".join([*parts, legend])


def _accuracy_rows(outcomes: Outcomes) -> list[Row]:
    return [
        {
            "system": name,
            "accuracy": with_interval(outcomes.figure(name)),
            "cloze labels": LABELS[outcomes.supervised.get(name)],
        }
        for name in outcomes.systems
    ]


def _comparison_row(comparison: Comparison) -> Row:
    if comparison.is_significant:
        verdict = f"{comparison.a if comparison.difference > 0 else comparison.b} is better"
    elif comparison.detectable:
        verdict = f"not significant; it takes a lead of {100 * comparison.detectable:.1f} to show"
    else:
        verdict = "not significant; the cases are too few to show any difference"
    figures = (100 * share for share in (comparison.difference, comparison.ci_low, comparison.ci_high))
    return {
        "a": comparison.a,
        "b": comparison.b,
        "a less b": "{:+.1f} ({:+.1f} to {:+.1f})".format(*figures),
        "p": p_value(comparison.p),
        f"at the {LEVEL:.0%} level": verdict,
    }


def _require_place_for_page(target: str, read: Sequence[str]) -> None:
    """Before any long work."""
    if files.absolute(target) in map(files.absolute, read):
        raise InputError(f"--html {target} would overwrite a file that is being compared. Name another.")
    if files.exists(target) and files.info(target)["type"] == "directory":
        raise InputError(f"--html {target} is a folder. Name a file, such as comparison.html.")


def _write_page(target: str, compared: Compared, request: Request, location: str, given: Sequence[str]) -> None:
    outcomes, changed = compared.outcomes, request.changes(request.settings())
    command = replace(request, stages=[location, *given]).command_line("compare")
    page = render_page(
        "comparison.html",
        [outcomes],
        {},
        title=f"Comparison on {outcomes.name}",
        about={},
        notes=compared.notes,
        accuracies=_accuracy_rows(outcomes),
        pairs=list(map(_comparison_row, outcomes.comparisons)),
        story_use=story_use_rows(outcomes),
        command=f"{command} --html {shlex.quote(files.name_of(target))}",
        preset=request.preset or DEFAULT_PRESET,
        version=provenance.version(),
        changed=provenance.setting_rows(changed),
        inputs=[*_file_rows("cases", location), *(row for text in given for row in _file_rows("entry", text))],
        libraries=[],
    )
    files.write_bytes(target, page)


def _file_rows(role: str, location: str) -> list[Row]:
    """Of a file, or of those in a folder. A system's name has none."""
    if not files.exists(location):
        return []
    rows = []
    for url in [f"{location.rstrip('/')}/{name}" for name in files.listing(location)] or [location]:
        with files.open_binary(url) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        rows.append(input_row(role, {"name": files.redact(url), "size": files.info(url)["size"], "digest": digest}))
    return rows
