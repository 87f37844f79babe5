"""The one interface of every system in the report. It is public: a user's own system subclasses it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from common.cases import Case
from common.job import Config

__all__ = ["Case", "Learner", "Scores", "System"]

BATCH_CASES, BATCH_CHARACTERS = 64, 60_000

Value = TypeVar("Value")
# By rule, for each case, a score for each of its endings. Higher is better, and the first rule is the headline.
Scores = Mapping[str, Sequence[Sequence[float]]]


class System(ABC):
    # Shown in the report beside the system's figures.
    note = ""
    # Unless this is set, a case's endings come sorted, so that no choice can depend on their order.
    sees_order = False
    # Unless this is set, a case's question comes in its context, and its lead-in and following text in each ending.
    sees_parts = False
    # Whether it is known to have been trained on text of the Story Cloze Test.
    contaminated = False

    def __init__(self, job: Config) -> None:
        """`job.inputs` has the folder of each needed stage. The system's `options` come as keyword arguments."""
        self.job = job

    @abstractmethod
    def score(self, cases: list[Case]) -> Scores: ...

    def score_for(self, rule: str, cases: list[Case]) -> Scores:
        """Scores under at least the rules that this one needs, if the system has it. This is not public."""
        return self.score(cases)

    def truncates(self, case: Case) -> bool:
        """Returns whether the case is too long to be read whole. Such cases are counted in the results."""
        return False

    def details(self, cases: list[Case]) -> dict[str, Any]:
        """Returns anything else that the report can show of these cases."""
        return {}

    def explanations(self, cases: list[Case]) -> list[Any]:
        """Returns the token weights and attention of the first cases, for the report. This is not public."""
        return []


class Learner(System):
    """A system that keeps all that it learns in `learned`. That is stored, so it is fitted once and can be loaded."""

    # By name, numpy arrays and whatever JSON can hold.
    learned: dict[str, Any]
    # About how many sentences `fit_text` is given, if there are so many.
    sample_sentences = 10**6

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        """Learns afresh from a set of cases, if the system is fitted on one. Answers count from 1."""
        raise NotImplementedError(f"{type(self).__name__} is declared supervised, but has no fit method.")

    def fit_text(self, passages: Iterator[list[str]]) -> None:
        """Learns from runs of consecutive sentences, if the system is fitted on `pairs` or `stories`."""
        raise NotImplementedError(f"{type(self).__name__} is fitted on text, but has no fit_text method.")


def endings_of(cases: list[Case]) -> list[str]:
    return [ending for case in cases for ending in case.endings]


def by_case(values: Iterable[Value], cases: list[Case]) -> list[list[Value]]:
    """Splits a flat sequence, with a value for each ending, into a list for each case."""
    remaining = iter(values)
    return [list(islice(remaining, len(case.endings))) for case in cases]


def batches_of(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """Yields batches, which are smaller for long cases, since those are never truncated."""
    batch: list[Case] = []
    longest = 0
    for case in cases:
        size = sum(map(len, [*case.context, *case.endings]))
        if batch and (len(batch) == BATCH_CASES or (len(batch) + 1) * max(longest, size) > BATCH_CHARACTERS):
            yield batch
            batch, longest = [], 0
        batch.append(case)
        longest = max(longest, size)
    if batch:
        yield batch
