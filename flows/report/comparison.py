"""What `compare` found: as JSON, as text, and as the report's page."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from common import files
from common.cases import NO_CHOICE
from common.errors import InputError
from common.redaction import redact
from flows.comparing import Compared, CompareOptions, Say, compare
from flows.configuration.request import DEFAULT_PRESET, Request
from flows.report import provenance
from flows.report.findings import story_use_rows, with_interval
from flows.report.outcomes import Outcomes
from flows.report.page import render_page
from flows.report.paired import LEVEL, POWER, Comparison
from flows.report.tables import Row, as_text, input_row, p_value

LABELS = {True: "supervised", False: "none", None: "not known"}
_START_OF_PAGE = re.compile(rb"<!doctype html>.*Content-Security-Policy[^\n]*\n<title>Comparison on ", re.DOTALL)


def compare_and_write(
    request: Request, location: str, given: Sequence[str], options: CompareOptions, say: Say
) -> Outcomes:
    if options.html:
        _require_place_for_page(options.html)
    compared = compare(request, location, given, options, say)
    if options.html:
        _require_place_for_page(options.html)
        files.write_bytes(options.html, _page(compared, request, location, given, options))
    return compared.outcomes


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
        legend += f"\nA true lead of that size would be significant {POWER:.0%} of the time on this many cases."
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
        verdict = f"not significant; it takes a lead of {100 * comparison.detectable:.1f} to show"
    else:
        verdict = "not significant; the cases are too few to show any difference"
    figures = (100 * share for share in (comparison.difference, comparison.ci_low, comparison.ci_high))
    return {
        "a": f"{comparison.a} ({rules[comparison.a]})",
        "b": f"{comparison.b} ({rules[comparison.b]})",
        "a less b": "{:+.1f} ({:+.1f} to {:+.1f})".format(*figures),
        "p": p_value(comparison.p),
        f"at the {LEVEL:.0%} level": verdict,
    }


def _require_place_for_page(target: str) -> None:
    """Only an earlier comparison's page is replaced."""
    if not files.exists(target):
        return
    if files.info(target)["type"] == "directory":
        raise InputError(f"--html {target} is a folder. Name a file, such as comparison.html.")
    if (start := files.read_bytes(target, 0, 1000)) and not _START_OF_PAGE.match(start):
        raise InputError(f"--html {target} would overwrite a file that is no page of `compare`. Name another.")


def _page(compared: Compared, request: Request, location: str, given: Sequence[str], options: CompareOptions) -> bytes:
    outcomes, changed = compared.outcomes, request.changes(request.settings())
    flags = {"--answers": options.answers, "--rule": options.rule, "--choice-base": options.choice_base}
    words = [redact(str(word)) for flag in flags.items() if flag[1] is not None for word in flag]
    command = replace(request, stages=[location, *given]).command_line("compare")
    return render_page(
        "comparison.html",
        [outcomes],
        {},
        title=f"Comparison on {outcomes.name}",
        about={},
        notes=compared.notes,
        accuracies=_accuracy_rows(outcomes),
        pairs=_comparison_rows(outcomes),
        story_use=story_use_rows(outcomes),
        command=f"{command} {shlex.join([*words, '--html', files.name_of(options.html or '')])}",
        preset=request.preset or DEFAULT_PRESET,
        version=provenance.version(),
        changed=provenance.setting_rows(changed),
        inputs=[*_file_rows("cases", location), *(row for text in given for row in _file_rows("entry", text))],
        libraries=[],
    )


def _file_rows(role: str, location: str) -> list[Row]:
    """Of a file, or of those in a folder. A system's name has none."""
    if not files.exists(location):
        return []
    rows = []
    for url in [f"{location.rstrip('/')}/{name}" for name in files.listing(location)] or [location]:
        file = {"name": redact(url), "size": files.info(url)["size"], "digest": files.sha256(url)}
        rows.append(input_row(role, file))
    return rows
