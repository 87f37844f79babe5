"""The paired test of each system that the user added, as a sentence for the summary."""

from flows.config.systems import MAIN
from flows.report.findings import with_difference
from flows.report.outcomes import Outcomes, Results
from flows.report.tables import p_value


def paired_verdicts(folders: dict[str, str], systems: list[str], parents: dict[str, str]) -> list[str]:
    """Tests each system that the user added against a reference system.

    The reference is the system that the added one inherits from with `like`. If that system was not scored, the
    reference is the main model, or else any other scored system.

    Args:
        folders: The run's artifacts, by stage.
        systems: The systems that were scored. As in the report, p is corrected for all their pairwise comparisons.
        parents: For each added system, its `like` setting.
    """
    labelled = {name: outcomes for name, outcomes in Results(folders, systems).sets.items() if outcomes.answers}
    verdicts = []
    for system, parent in parents.items():
        scored = {name: outcomes for name, outcomes in labelled.items() if system in outcomes.systems}
        if "test" in scored:
            scored.pop("validation", None)
        for outcomes in scored.values():
            others = [other for other in outcomes.systems if other != system]
            if reference := next((other for other in (parent, MAIN, *others) if other in others), None):
                verdicts.append(_verdict(outcomes, system, reference))
    return verdicts


def _verdict(outcomes: Outcomes, system: str, reference: str) -> str:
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
