"""Groups the systems by whether they are supervised, and ranks each group, for the findings at the top of a page.

A system is supervised if it was trained on cloze labels, which are the answers of a set of cases. The shuffled-context
control scores each case again with the story of another case.
"""

from itertools import combinations
from typing import NamedTuple

from flows.report.outcomes import Outcomes
from flows.report.statistics import Comparison
from model.evaluation.results import Metric

# The groups' titles, by whether a system was trained on cloze labels. None means unknown, as for a predictions file.
GROUP_TITLES = {False: "Trained without cloze labels", True: "Supervised", None: "Predictions from files"}


class RankedSystem(NamedTuple):
    system: str
    metric: Metric
    # The accuracy in the shuffled-context control, if the system ran it.
    swapped: Metric | None


class Group(NamedTuple):
    kind: str
    # Sorted by accuracy, highest first.
    standings: list[RankedSystem]
    # The comparison of the best system with the second best.
    lead: Comparison | None
    # The share of the best system's margin over chance that remains in the shuffled-context control.
    # None if the system ran no control, or is not significantly above chance.
    surviving: float | None


def groups_of(outcomes: Outcomes) -> list[Group]:
    groups = []
    for supervised, kind in GROUP_TITLES.items():
        systems = [system for system in outcomes.systems if outcomes.supervised.get(system) is supervised]
        if systems and outcomes.answers:
            standings = [_ranked_system(outcomes, system) for system in systems]
            standings.sort(key=lambda standing: -standing.metric["accuracy"])
            lead = outcomes.comparison(standings[0].system, standings[1].system) if len(standings) > 1 else None
            groups.append(Group(kind, standings, lead, _surviving_share(standings[0], outcomes.chance)))
    return groups


def between_groups(outcomes: Outcomes, groups: list[Group]) -> list[Comparison]:
    """Compares the groups' best systems, the better one first."""
    best = sorted((group.standings[0] for group in groups), key=lambda standing: -standing.metric["accuracy"])
    return [outcomes.comparison(better.system, worse.system) for better, worse in combinations(best, 2)]


def _ranked_system(outcomes: Outcomes, system: str) -> RankedSystem:
    swapped = outcomes.figure(system, "swapped_choice") if outcomes.has_control(system) else None
    return RankedSystem(system, outcomes.figure(system), swapped)


def _surviving_share(best: RankedSystem, chance: float) -> float | None:
    if not best.swapped or best.metric["ci_low"] <= chance:
        return None
    return min(1.0, max(0.0, (best.swapped["accuracy"] - chance) / (best.metric["accuracy"] - chance)))
