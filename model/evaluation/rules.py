"""Defines the rules that turn a language model's log-probabilities into an ending's score.

A case is a story with its candidate endings. Its optional `lead_in` is the start of the sentence that each ending
finishes, and its optional `following` is the text after the ending. An ending's PMI is its log-probability with the
story, minus its log-probability without the story.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from common.cases import ACC_NORM, HARNESS_RULES, Case, join_text, per_character
from common.errors import InputError

RULES = ("pmi", "mean", "sum", "pmi-mean")
# The default rule, which gives the accuracy that the report shows first.
HEADLINE_RULE = "pmi"
# The rules that do not need an ending's unconditional log-probability.
RULES_WITHOUT_BASELINE = ("mean", "sum", *HARNESS_RULES)


class Likelihood(NamedTuple):
    """Holds an ending's log-probability with and without its story."""

    conditional: float
    unconditional: float
    tokens: int
    # The ending's PMI under the network's bag-of-words head, if it has one.
    bag_pmi: float = 0.0

    def plus(self, other: "Likelihood") -> "Likelihood":
        return Likelihood(*map(operator.add, self, other))

    def scores(self) -> dict[str, float]:
        pmi = self.conditional - self.unconditional + self.bag_pmi
        return {
            "pmi": pmi,
            "mean": self.conditional / self.tokens,
            "sum": self.conditional,
            "pmi-mean": pmi / self.tokens,
        }


def language_model_scores(
    cases: list[Case], likelihoods_of: Callable[[list[Case]], Iterable[list[Likelihood]]]
) -> dict[str, list[list[float]]]:
    """Returns the scores under each rule. If text follows an ending, its log-probability is added to the ending's."""
    continued = [continuation for case in cases for continuation in continuations(case)]
    following_likelihoods = iter(likelihoods_of(continued) if continued else ())
    scores = []
    for case, endings in zip(cases, likelihoods_of([case._replace(following="") for case in cases]), strict=True):
        if not has_baseline(case):
            endings = [ending._replace(unconditional=0) for ending in endings]
        if case.following:
            endings = [ending.plus(*next(following_likelihoods)) for ending in endings]
        scores.append([ending.scores() for ending in endings])
    return {rule: [[ending[rule] for ending in endings] for endings in scores] for rule in RULES}


def has_baseline(case: Case) -> bool:
    """Returns whether the PMI of the case's endings subtracts their log-probability without the story."""
    # With a lead-in but no story, the two log-probabilities are equal, so subtracting would make every PMI zero.
    return bool(case.context) or not case.lead_in


def continuations(case: Case) -> list[Case]:
    """Returns one new case per ending, with that ending appended to the story and `case.following` as its ending.

    Returns an empty list if `case.following` is empty.
    """
    story = case.joined().context
    endings = case.endings if case.following else []
    return [Case(case.id, [*story, join_text(case.lead_in, ending)], [case.following]) for ending in endings]


def has_rule(rules: Collection[str], rule: str) -> bool:
    return rule in rules or (rule in HARNESS_RULES and "sum" in rules)


def resolve_rule(wanted: str, rules: Collection[str]) -> str:
    """Returns `wanted` if the system has that rule.

    If the system lacks the rule, a request for `pmi` falls back to the system's first rule, and any other request
    raises an InputError.
    """
    if has_rule(rules, wanted):
        return wanted
    if wanted != HEADLINE_RULE:
        known = [*rules, *(HARNESS_RULES if "sum" in rules else ())]
        raise InputError(f"Unknown rule {wanted!r}. Choose one of: {', '.join(known)}.")
    return next(iter(rules))


def scores_under(rule: str, case: Case, by_rule: Mapping[str, list[float]]) -> list[float]:
    """Returns the endings' scores under a rule. lm-evaluation-harness's `acc` and `acc_norm` are derived from `sum`."""
    if rule in by_rule:
        return by_rule[rule]
    return per_character(case.endings, by_rule["sum"]) if rule == ACC_NORM else by_rule["sum"]
