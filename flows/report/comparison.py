"""Renders the results of `compare` as JSON, as text, and as the report's page."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from common import files
from common.cases import NO_CHOICE
from common.errors import InputError
from common.redaction import redact
from flows.config.request import DEFAULT_PRESET, Request
from flows.report import provenance
from flows.report.findings import story_use_rows, with_interval
from flows.report.outcomes import Outcomes
from flows.report.page import render_page
from flows.report.statistics import LEVEL, POWER, Comparison
from flows.report.tables import Row, as_text, input_row, p_value
from flows.store.keys import DataFile

LABELS = {True: "supervised", False: "none", None: "not known"}
_START_OF_PAGE = re.compile(rb"<!doctype html>.*Content-Security-Policy[^\n]*\n<title>Comparison on ", re.DOTALL)


def as_json(outcomes: Outcomes) -> dict[str, Any]:
    rules = outcomes.headline
    systems = [
        {
            "name": name,
            "rule": rules[name],
            **outcomes.figure(name),
            "unanswered": int((outcomes.column("choice", name) == NO_CHOICE).sum()),
            "supervised": outcomes.supervised.get(name),
            "contaminated": name in outcomes.contaminated,
        }
        for name in outcomes.systems
    ]
    for system in systems:
        del system["by_seed"]
    comparisons = [pair._asdict() | {"rule_a": rules[pair.a], "rule_b": rules[pair.b]} for pair in outcomes.comparisons]
    return {"systems": systems, "comparisons": comparisons}


def as_report(outcomes: Outcomes) -> str:
    parts = [as_text(_accuracy_rows(outcomes))]
    legend = f"In percent of {len(outcomes.cases):,} cases, with 95% intervals."
    if comparisons := outcomes.comparisons:
        parts.append(as_text(_comparison_rows(outcomes)))
        legend += " p is McNemar's exact test, with Holm's correction for the number of pairs."
    if any(comparison.detectable for comparison in comparisons):
        legend += f"\nThe minimum detectable difference is that at which the test has {POWER:.0%} power."
    return "\n\n".join([*parts, legend])


def _accuracy_rows(outcomes: Outcomes) -> list[Row]:
    return [
        {
            "system": outcomes.label(name),
            "rule": outcomes.headline[name],
            "accuracy": with_interval(outcomes.figure(name)),
            "cloze labels": LABELS[outcomes.supervised.get(name)],
        }
        for name in outcomes.systems
    ]


def _comparison_rows(outcomes: Outcomes) -> list[Row]:
    return [_comparison_row(comparison, outcomes.headline) for comparison in outcomes.comparisons]


def _comparison_row(comparison: Comparison, rules: dict[str, str]) -> Row:
    if comparison.is_significant:
        verdict = f"{comparison.a if comparison.difference > 0 else comparison.b} is better"
    elif comparison.detectable:
        verdict = f"not significant; the minimum detectable difference is {100 * comparison.detectable:.1f} points"
    else:
        verdict = "not significant; there are too few cases to detect any difference"
    figures = (100 * share for share in (comparison.difference, comparison.ci_low, comparison.ci_high))
    return {
        "a": f"{comparison.a} ({rules[comparison.a]})",
        "b": f"{comparison.b} ({rules[comparison.b]})",
        "a minus b": "{:+.1f} ({:+.1f} to {:+.1f})".format(*figures),
        "p": p_value(comparison.p),
        f"at the {LEVEL:.0%} level": verdict,
    }


def require_replaceable(target: str) -> None:
    """Refuses to overwrite anything but an earlier comparison's page."""
    if not files.exists(target):
        return
    if files.info(target)["type"] == "directory":
        raise InputError(f"--html {target} is a folder. Name a file, such as comparison.html.")
    if (start := files.read_bytes(target, 0, 1000)) and not _START_OF_PAGE.match(start):
        raise InputError(f"--html {target} would overwrite a file that is no page of `compare`. Name another.")


def write_page(
    target: str,
    outcomes: Outcomes,
    notes: dict[str, str],
    request: Request,
    cases: str,
    entries: Sequence[str],
    options: list[str],
) -> None:
    """Writes the page, with the command that repeats the comparison."""
    command = replace(request, stages=[cases, *entries]).command_line("compare")
    page = render_page(
        "comparison.html",
        [outcomes],
        {},
        title=f"Comparison on {outcomes.name}",
        about={},
        notes=notes,
        accuracies=_accuracy_rows(outcomes),
        pairs=_comparison_rows(outcomes),
        story_use=story_use_rows(outcomes),
        command=f"{command} {shlex.join([*options, '--html', files.name_of(target)])}",
        preset=request.preset or DEFAULT_PRESET,
        version=provenance.version(),
        changed=provenance.setting_rows(request.changes(request.settings())),
        inputs=[*_file_rows("cases", cases), *(row for text in entries for row in _file_rows("entry", text))],
        libraries=[],
    )
    require_replaceable(target)
    files.write_bytes(target, page)


def _file_rows(role: str, location: str) -> list[Row]:
    """Returns a row for a file, or for each file in a folder. A system's name has none."""
    if not files.exists(location):
        return []
    rows = []
    for url in [f"{location.rstrip('/')}/{name}" for name in files.listing(location)] or [location]:
        file = DataFile(name=redact(url), size=files.info(url)["size"], digest=files.sha256(url))
        rows.append(input_row(role, file))
    return rows
