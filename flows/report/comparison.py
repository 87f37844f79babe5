"""Renders the results of `compare` as JSON, as text, and as an HTML page."""

from typing import Any

from common.cases import NO_CHOICE
from flows.report.findings import story_use_rows, with_difference, with_interval
from flows.report.outcomes import Outcomes
from flows.report.standalone import PageInputs, write_standalone
from flows.report.statistics import LEVEL, POWER, Comparison
from flows.report.tables import Row, as_text, p_value

# The "cloze labels" column, which says whether a system was trained on labelled cases.
SUPERVISION_TEXT = {True: "supervised", False: "none", None: "not known"}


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


def tables(outcomes: Outcomes) -> list[list[Row]]:
    return list(filter(None, [_accuracy_rows(outcomes), _comparison_rows(outcomes)]))


def as_report(outcomes: Outcomes) -> str:
    legend = f"Accuracy is in percent of {len(outcomes.cases):,} cases, with 95% intervals."
    if comparisons := outcomes.comparisons:
        legend += "\np is from McNemar's exact test, with Holm's correction for the number of comparisons."
    if any(comparison.detectable for comparison in comparisons):
        legend += f"\nThe minimum detectable difference is the smallest that the test finds with {POWER:.0%} power."
    return "\n\n".join([*map(as_text, tables(outcomes)), legend])


def _accuracy_rows(outcomes: Outcomes) -> list[Row]:
    return [
        {
            "system": outcomes.label(name),
            "rule": outcomes.headline[name],
            "accuracy": with_interval(outcomes.figure(name)),
            "cloze labels": SUPERVISION_TEXT[outcomes.supervised.get(name)],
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
    return {
        "a": f"{comparison.a} ({rules[comparison.a]})",
        "b": f"{comparison.b} ({rules[comparison.b]})",
        "a minus b": with_difference(comparison),
        "p": p_value(comparison.p),
        f"at the {LEVEL:.0%} level": verdict,
    }


def write_page(target: str, outcomes: Outcomes, inputs: PageInputs) -> None:
    write_standalone(
        target,
        "compare",
        outcomes,
        inputs,
        {},
        accuracies=_accuracy_rows(outcomes),
        pairs=_comparison_rows(outcomes),
        story_use=story_use_rows(outcomes),
    )
