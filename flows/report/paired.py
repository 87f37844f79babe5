"""The paired test of each system that the user added: an entry of `verdicts.json`, and a sentence for the summary."""

from collections.abc import Iterator
from typing import Any

from flows.config.systems import MAIN
from flows.report.claims import comparison_entry, verdict
from flows.report.findings import with_difference
from flows.report.outcomes import Outcomes, Results
from flows.report.tables import p_value


def judge_user_systems(results: Results, parents: dict[str, str]) -> list[dict[str, Any]]:
    """Returns a verdict on whether each added system beats its reference system, in the format of `judge_claims`.

    Args:
        results: The systems that were scored. As in the report, p is corrected for all their pairwise comparisons.
        parents: For each added system, the system that it inherits from with `like`. This is normally its reference.
    """
    entries = []
    for outcomes, system, reference in _tests(results, parents):
        comparisons = [comparison_entry(outcomes, system, reference, outcomes.comparison(system, reference).p)]
        claim = {"claim": f"{system} beats {reference}", "verdict": verdict(comparisons, 1), "comparisons": comparisons}
        entries.append(claim | {"system": system, "set": outcomes.name})
    return entries


def verdict_sentences(results: Results, parents: dict[str, str]) -> list[str]:
    """Returns the same verdicts as `judge_user_systems`, in words."""
    return [_sentence(*test) for test in _tests(results, parents)]


def _tests(results: Results, parents: dict[str, str]) -> Iterator[tuple[Outcomes, str, str]]:
    """Yields (set, added system, reference) for each set with answers.

    The validation set is skipped if the system also scored the test set.

    The reference is the system that the added one inherits from with `like`. If that system was not scored, the
    reference is the main model. If neither was scored, it is the first other system that was.
    """
    labelled = {name: outcomes for name, outcomes in results.sets.items() if outcomes.answers}
    for system, parent in parents.items():
        scored = {name: outcomes for name, outcomes in labelled.items() if system in outcomes.systems}
        if "test" in scored:
            scored.pop("validation", None)
        for outcomes in scored.values():
            others = [other for other in outcomes.systems if other != system]
            if reference := next((other for other in (parent, MAIN, *others) if other in others), None):
                yield outcomes, system, reference


def _sentence(outcomes: Outcomes, system: str, reference: str) -> str:
    comparison = outcomes.comparison(system, reference)
    if not comparison.is_significant:
        relation = "is not significantly different from"
    else:
        relation = "is better than" if comparison.difference > 0 else "is worse than"
    first, second = (_label(outcomes, name) for name in (system, reference))
    evidence = f"{with_difference(comparison)} points, paired p {p_value(comparison.p)}"
    return f"On {outcomes.name}, {first} {relation} {second}: {evidence}."


def _label(outcomes: Outcomes, system: str) -> str:
    return outcomes.label(system) + (" (supervised)" if outcomes.supervised.get(system) else "")
