"""Loads a system's class, and holds it to its interface. A user's fault is told in the user's terms."""

import inspect
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from common.cases import Case
from common.errors import InputError
from common.job import Job
from common.redaction import redacted, remember_secrets
from common.tables import TEXTS
from common.user_code import faults_explained, file_of, is_users, load_users_class, without_folder
from model.evaluation.results import CaseScores
from model.evaluation.system import Learner, System


class Scorer:
    """The system of a job."""

    def __init__(self, job: Job) -> None:
        self._declared = job.settings["system"]
        self._file = job.users_files.get(file_of(without_folder(self._declared["scorer"])))
        self._rules: list[str] = []
        remember_secrets(self._declared)
        kind = _class_of(job)
        with self.faults_explained():
            self.system = kind(job, **self._declared.get("options", {}))
            self._sees_order, self._sees_parts = self.system.sees_order, self.system.sees_parts

    @contextmanager
    def faults_explained(self, cases: list[Case] | None = None) -> Iterator[None]:
        """A fault of a built-in system keeps its traceback."""
        if not self._file:
            yield
            return
        try:
            with faults_explained(self._file):
                yield
        except InputError as error:
            raise InputError(f"{error}{self._two_endings_hint(cases or [])}") from None

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        orders = list(map(self._order, cases))
        shown_answers = [order.index(answer - 1) + 1 for order, answer in zip(orders, answers, strict=True)]
        with self.faults_explained(cases):
            self.system.fit(list(map(self._shown, cases, orders)), shown_answers)

    def score(self, cases: list[Case]) -> list[CaseScores]:
        """In the order of each case's endings."""
        orders = list(map(self._order, cases))
        with self.faults_explained(cases):
            returned = self.system.score(list(map(self._shown, cases, orders)))
        by_rule = self._checked(returned, cases)
        return [
            {rule: [score for _, score in sorted(zip(order, by_rule[rule][i], strict=True))] for rule in self._rules}
            for i, order in enumerate(orders)
        ]

    def count_truncated(self, cases: list[Case]) -> int:
        with self.faults_explained():
            return sum(bool(self.system.truncates(self._shown(case, self._order(case)))) for case in cases)

    def details(self, cases: list[Case]) -> dict[str, Any]:
        with self.faults_explained():
            details = dict(self.system.details([case.joined() for case in cases]))
            json.dumps(details, allow_nan=False)  # What cannot be written is the system's fault.
        return redacted(details)

    def _order(self, case: Case) -> list[int]:
        """The places of its endings, as the system is shown them."""
        places = range(len(case.endings))
        return list(places) if self._sees_order else sorted(places, key=case.endings.__getitem__)

    def _shown(self, case: Case, order: list[int]) -> Case:
        reordered = case._replace(endings=[case.endings[place] for place in order])
        return reordered if self._sees_parts else reordered.joined()

    def _checked(self, scores: Any, cases: list[Case]) -> dict[str, list[list[float]]]:
        if not isinstance(scores, Mapping) or not scores or not all(isinstance(rule, str) for rule in scores):
            raise self._refusal(f"returned {scores!r:.60}")
        self._rules = self._rules or list(scores)
        if set(scores) != set(self._rules):
            raise self._refusal(f"gave the rules {self._rules} and then {list(scores)}, but must always give the same")
        checked = {}
        for rule, rows in scores.items():
            if not hasattr(rows, "__len__") or len(rows) != len(cases):
                raise self._refusal(f"did not score each of {len(cases)} cases once under the rule {rule}", cases)
            checked[rule] = list(map(_numbers, rows))
            for case, row, numbers in zip(cases, rows, checked[rule], strict=True):
                if any(map(math.isnan, numbers)):
                    raise self._refusal(f"gave NaN for the case {case.id or case.endings} under the rule {rule}")
                if len(numbers) != len(case.endings):
                    raise self._refusal(f"gave {row!r:.60} for the case {case.id} under the rule {rule}", [case])
        return checked

    def _refusal(self, problem: str, cases: list[Case] | None = None) -> InputError:
        return InputError(
            f"The system {self._declared['name']} ({self._declared['scorer']}) {problem}. Its `score` must give, for "
            'each rule and case, a number for each ending, such as {"score": [[0.2, 0.8], ...]}.'
            f"{self._two_endings_hint(cases or [])}"
        )

    def _two_endings_hint(self, cases: list[Case]) -> str:
        if not (case := next((case for case in cases if len(case.endings) > 2), None)):
            return ""
        return (
            f" The case {case.id} has {len(case.endings)} endings. If this system knows only two, "
            f"list the sets that have two in systems.{self._declared['name']}.sets."
        )


def _numbers(row: Any) -> list[float]:
    try:
        return list(map(float, row))
    except (TypeError, ValueError):
        return []


def _class_of(job: Job) -> Any:
    """From `package.module.Class` or `file.py:Class`."""
    scorer = job.settings["system"]["scorer"]
    if is_users(scorer):
        return load_users_class(scorer, job.users_files).kind
    module, _, name = scorer.rpartition(".")
    found = getattr(resolve_name(module), name, None) if module.startswith("model.") else None
    if not isinstance(found, type) or not issubclass(found, System):
        raise InputError(f"Cannot load the scorer {scorer}: there is no such class. Check its name.")
    return found


def check(job: Job) -> None:
    declared, kind = job.settings["system"], _class_of(job)
    methods = ["score"]
    if declared.get("fitted_on") in TEXTS:
        methods.append("fit_text")
        if not issubclass(kind, Learner):
            raise InputError(f"The scorer {declared['scorer']} is fitted on text, so make it a subclass of Learner.")
    elif declared["supervised"]:
        methods.append("fit")
    for method in methods:
        if getattr(kind, method, None) in (None, getattr(Learner, method)):
            raise InputError(
                f"The scorer {declared['scorer']} has no method `{method}`. Add one, as docs/your-own.md shows."
            )
    if options := declared.get("options"):
        try:
            inspect.signature(kind).bind(job, **options)
        except TypeError as error:
            raise InputError(
                f"systems.{declared['name']}.options do not fit {declared['scorer']}: its `__init__` {error}."
            ) from None
