"""The interface that every system in the report implements. It is public: subclass it to add your own system.

A case is a story with its candidate endings. A system gives each ending a score, and the highest score wins.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from common.cases import Case
from common.job import Config

__all__ = ["Case", "Learner", "Scores", "System"]

BATCH_CASES = 64
BATCH_CHARACTERS = 60_000

Value = TypeVar("Value")
# Maps each scoring rule to one row per case, with one score per ending, such as `{"score": [[0.2, 0.8], [1.5, 0.1]]}`.
# Higher is better. A scoring rule is one way to compute the scores. The first rule is the system's default.
Scores = Mapping[str, Sequence[Sequence[float]]]
# Like `Scores`, but with an array in place of each score. The array has one number for each word of the ending, and a
# last number for the end of the sentence. Its sum is the score. See model/evaluation/explanation.py.
Contributions = Mapping[str, Sequence[Sequence[np.ndarray]]]


class System(ABC):
    """Base class of a system that scores the endings of cases. A subclass must implement `score`.

    Args:
        job: The system's configuration, kept as `self.job`. `job.inputs` maps the name of each stage that the system
            needs to its output folder. A subclass also receives the system's `options` as keyword arguments.

    Attributes:
        note: A remark that the report shows beside the system's results.
        sees_order: If False, each case's endings are sorted before the system sees them, so that no choice can
            depend on their order.
        sees_parts: Whether the system reads a case's `question`, `lead_in` and `following` itself. If False,
            `question` is appended to the context, `lead_in` is put before each ending, and `following` is put after it.
        contaminated: Whether the system is known to have been trained on text of the Story Cloze Test.

    Example:
        >>> class Longest(System):
        ...     def score(self, cases):
        ...         return {"length": [[len(ending) for ending in case.endings] for case in cases]}
    """

    note = ""
    sees_order = False
    sees_parts = False
    contaminated = False

    def __init__(self, job: Config) -> None:
        self.job = job

    @abstractmethod
    def score(self, cases: list[Case]) -> Scores:
        """Scores every ending of each case.

        Args:
            cases: The cases to score. They do not include the answers.

        Returns:
            A mapping from each scoring rule to one row per case, with one score per ending. Higher is better. The
            first rule is the system's default, which the report calls its headline rule. Every call must return the
            same rules.

        Example:
            >>> system.score([Case("1", ["Ann lit the fire."], ["She sat down.", "She froze."])])
            {'length': [[13, 10]]}
        """

    def score_for(self, rule: str, cases: list[Case]) -> Scores:
        """Like `score`, but may return only the rules needed to compute `rule`. This method is internal."""
        return self.score(cases)

    def contributions(self, cases: list[Case]) -> Contributions:
        """Splits each score among the ending's words. Returns no rules if the system cannot do so. Internal."""
        return {}

    def truncates(self, case: Case) -> bool:
        """Reports whether the system truncates a case. The results include the number of truncated cases.

        Args:
            case: A case, in the form in which `score` receives it.

        Returns:
            True if the case is too long for the system to read in full. The default is False.

        Example:
            >>> def truncates(self, case):
            ...     return len(case.context) > 4
        """
        return False

    def details(self, cases: list[Case]) -> dict[str, Any]:
        """Returns extra JSON values about the cases for the report, such as generated endings."""
        return {}

    def explanations(self, cases: list[Case]) -> list[Any]:
        """Returns the report's word-by-word tables, for up to `evaluate.explained` cases. Internal."""
        return []


class Learner(System):
    """Base class of a system that is fitted before it scores.

    A subclass implements `score`, and either `fit` (to learn from labelled cases) or `fit_text` (to learn from plain
    text). Keep everything that the system learns in `self.learned`. That dictionary is saved, so the system is fitted
    only once and can be loaded later.

    Args:
        job: The system's configuration, as for `System`.

    Attributes:
        learned: Maps names to numpy arrays and JSON values.
        sample_sentences: The approximate maximum number of sentences that `fit_text` receives.

    Example:
        >>> class TypicalLength(Learner):
        ...     def fit(self, cases, answers):
        ...         lengths = [len(case.endings[answer - 1]) for case, answer in zip(cases, answers)]
        ...         self.learned = {"mean": sum(lengths) / len(lengths)}
        ...
        ...     def score(self, cases):
        ...         mean = self.learned["mean"]
        ...         return {"score": [[-abs(len(ending) - mean) for ending in case.endings] for case in cases]}
    """

    learned: dict[str, Any]
    sample_sentences = 10**6

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        """Fits a supervised system from scratch, and sets `self.learned`.

        Cross-validation calls this method several times, so it must not keep anything learned in an earlier call.

        Args:
            cases: The training cases.
            answers: The number of each case's right ending, counted from 1.

        Example:
            >>> learner.fit([Case("1", ["Ann lit the fire."], ["She sat down.", "She froze."])], [1])
        """
        raise NotImplementedError(f"{type(self).__name__} is declared supervised, but has no fit method.")

    def fit_text(self, passages: Iterator[list[str]]) -> None:
        """Fits the system on plain text, and sets `self.learned`.

        This method is called if the system's `fitted_on` is `pairs` (the pretraining text) or `stories` (the
        fine-tuning text).

        Args:
            passages: The training text. Each passage is a list of consecutive sentences.

        Example:
            >>> def fit_text(self, passages):
            ...     words = Counter(word for passage in passages for text in passage for word in text.split())
            ...     self.learned = {"counts": dict(words)}
        """
        raise NotImplementedError(f"{type(self).__name__} is fitted on text, but has no fit_text method.")


def endings_of(cases: list[Case]) -> list[str]:
    return [ending for case in cases for ending in case.endings]


def by_case(values: Iterable[Value], cases: list[Case]) -> list[list[Value]]:
    """Splits a flat sequence, with a value for each ending, into a list for each case."""
    remaining = iter(values)
    return [list(islice(remaining, len(case.endings))) for case in cases]


def batches_of(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """Yields batches of at most BATCH_CASES cases. Long cases get smaller batches instead of being truncated."""
    batch: list[Case] = []
    longest = 0
    for case in cases:
        size = sum(map(len, [*case.context, *case.endings]))
        padded_size = (len(batch) + 1) * max(longest, size)
        if batch and (len(batch) == BATCH_CASES or padded_size > BATCH_CHARACTERS):
            yield batch
            batch = []
            longest = 0
        batch.append(case)
        longest = max(longest, size)
    if batch:
        yield batch
