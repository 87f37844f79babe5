"""The one interface of every system in the report. It is public: a user's own system subclasses it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from common.job import Job
from common.tables import Case

__all__ = ["Case", "Scores", "System"]

# By rule, the two endings' scores for each case. Higher is better, and the first rule is the headline.
Scores = Mapping[str, Sequence[Sequence[float]]]


class System(ABC):
    # Shown in the report beside the system's figures.
    note = ""
    # Unless this is set, a case's endings come sorted, so that no choice can depend on their order.
    sees_order = False

    def __init__(self, job: Job) -> None:
        """`job.inputs` has the folder of each stage that the system needs."""
        self.job = job

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        """Only for a system that is declared supervised. Each call starts afresh. An answer is 1 or 2."""
        raise NotImplementedError(f"{type(self).__name__} is declared supervised, but has no fit method.")

    @abstractmethod
    def score(self, cases: list[Case]) -> Scores: ...

    def details(self, cases: list[Case]) -> dict[str, Any]:
        """Whatever else the report can show of these cases."""
        return {}
