"""Ranks the systems of each kind on one set, for the findings at the top of a page."""

from itertools import combinations
from typing import NamedTuple

from flows.report.outcomes import Outcomes
from flows.report.statistics import Comparison
from model.evaluation.results import Metric

# By whether a system saw cloze labels. Of another tool's predictions that is not known.
KINDS = {False: "No cloze labels", True: "Supervised", None: "Predictions from files"}


class RankedSystem(NamedTuple):
    system: str
    figure: Metric
    # With another case's story, if that was tried.
    swapped: Metric | None


class Group(NamedTuple):
    kind: str
    # The best first.
    standings: list[RankedSystem]
    # Of the best over the second.
    lead: Comparison | None
    # The share of the best one's lead over chance that is left with another story. None if it has no clear lead.
    surviving: float | None


def groups_of(outcomes: Outcomes) -> list[Group]:
    groups = []
    for supervised, kind in KINDS.items():
        systems = [system for system in outcomes.systems if outcomes.supervised.get(system) is supervised]
        if systems and outcomes.answers:
            standings = [_standing(outcomes, system) for system in systems]
            standings.sort(key=lambda standing: -standing.figure["accuracy"])
            lead = outcomes.comparison(standings[0].system, standings[1].system) if standings[1:] else None
            groups.append(Group(kind, standings, lead, _surviving(standings[0], outcomes.chance)))
    return groups


def between_groups(outcomes: Outcomes, groups: list[Group]) -> list[Comparison]:
    """Compares the groups' best systems, the better one first."""
    best = sorted((group.standings[0] for group in groups), key=lambda standing: -standing.figure["accuracy"])
    return [outcomes.comparison(better.system, worse.system) for better, worse in combinations(best, 2)]


def _standing(outcomes: Outcomes, system: str) -> RankedSystem:
    swapped = outcomes.figure(system, "swapped_choice") if outcomes.has_control(system) else None
    return RankedSystem(system, outcomes.figure(system), swapped)


def _surviving(best: RankedSystem, chance: float) -> float | None:
    if not best.swapped or best.figure["ci_low"] <= chance:
        return None
    return min(1.0, max(0.0, (best.swapped["accuracy"] - chance) / (best.figure["accuracy"] - chance)))
