"""Loads a system's class, and validates its scores. Errors in a user's class are reported with their line number.

A case is a story with its candidate endings. A scoring rule is one way to compute an ending's score, and a system may
have several rules.
"""

import inspect
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

from common.cases import Case
from common.errors import InputError
from common.job import Job
from common.options import resolve_secrets
from common.redaction import redacted, remember_secrets
from common.tables import TEXTS
from common.user_code import is_user_class
from model.evaluation.explanation import WordContribution, contribution_labels
from model.evaluation.registry import SCORERS, SystemConfig, SystemSpec
from model.evaluation.results import CaseScores
from model.evaluation.rules import resolve_rule, scores_under
from model.evaluation.system import Learner
from model.user_code.user_class import UserClass

TRIAL_CASE = Case("trial", ["Ann lit the fire.", "The room grew warm."], ["She sat down.", "She froze."])


class Scorer:
    """Wraps a system: sorts each case's endings, validates the scores, and returns them in the original order."""

    def __init__(self, config: SystemConfig) -> None:
        self._spec = config.system
        # Maps each `wanted` argument of `score` to the rules that the system first returned. Later calls must match.
        self._rules: dict[str, list[str]] = {}
        remember_secrets(self._spec.options)
        self.user_class = UserClass(self._spec.scorer, config.user_files) if is_user_class(self._spec.scorer) else None
        if self.user_class:
            self.system = self.user_class.create(config, self._spec.options)
        else:
            self.system = _built_in_class(self._spec)(config, **self._spec.options)
        with self.running():
            self._sees_order = self.system.sees_order
            self._sees_parts = self.system.sees_parts

    @contextmanager
    def running(self, cases: list[Case] | None = None) -> Iterator[None]:
        """Turns an error in a user's scorer into an InputError. An error in a built-in scorer keeps its traceback."""
        if not self.user_class:
            yield
            return
        try:
            with self.user_class.running():
                yield
        except InputError as error:
            raise InputError(f"{error}{self._two_endings_hint(cases or [])}") from None

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        orders = list(map(self._order, cases))
        shown_answers = [order.index(answer - 1) + 1 for order, answer in zip(orders, answers, strict=True)]
        with self.running(cases):
            self.system.fit(list(map(self._as_system_input, cases, orders)), shown_answers)

    def score(self, cases: list[Case], wanted: str = "") -> list[CaseScores]:
        """Returns each case's scores, in the order of its endings.

        If `wanted` names a scoring rule, the system may omit the rules that `wanted` does not need.
        """
        orders = list(map(self._order, cases))
        with self.running(cases):
            returned = self.system.score_for(wanted, list(map(self._as_system_input, cases, orders)))
        by_rule = self._validated_scores(returned, cases, wanted)
        return [
            {
                rule: [score for _, score in sorted(zip(order, by_rule[rule][i], strict=True))]
                for rule in self._rules[wanted]
            }
            for i, order in enumerate(orders)
        ]

    def explain(self, cases: list[Case], rule: str) -> list[list[list[WordContribution]]]:
        """Returns, for each ending of each case, the words' contributions to the ending's score under the rule."""
        orders = list(map(self._order, cases))
        inputs = list(map(self._as_system_input, cases, orders))
        # `contributions` is internal, so a method of that name in a user's scorer need not match the scorer's scores.
        by_rule = {} if self.user_class else self.system.contributions(inputs)
        if not by_rule:
            raise InputError(
                f"The system {self._spec.name} cannot explain its scores word by word. Use a trained network (such as "
                "hlstm, dual-encoder or your own network), an ensemble, or a language model (pretrained-lm, "
                "pretrained-lm-tuned or hf:MODEL)."
            )
        rule = resolve_rule(rule, by_rule)
        explained = []
        for i, (case, given, order) in enumerate(zip(cases, inputs, orders, strict=True)):
            # `acc_norm` divides by the length of an ending as the user wrote it.
            reordered = case._replace(endings=[case.endings[index] for index in order])
            arrays = scores_under(rule, reordered, {name: rows[i] for name, rows in by_rule.items()})
            endings = map(partial(_labelled, given), given.endings, arrays)
            explained.append([words for _, words in sorted(zip(order, endings, strict=True))])
        return explained

    def save_code(self, folder: str, has_scored: bool = True) -> None:
        """Saves a copy of a user's scorer, and of the files that it has read, so that the result is reproducible."""
        if not self.user_class:
            return
        if not has_scored:  # Score one case, because a scorer may open some files only when it scores.
            with suppress(InputError):
                self.score([TRIAL_CASE])
        self.user_class.save(folder)

    def count_truncated(self, cases: list[Case]) -> int:
        with self.running():
            return sum(bool(self.system.truncates(self._as_system_input(case, self._order(case)))) for case in cases)

    def details(self, cases: list[Case]) -> dict[str, Any]:
        with self.running():
            details = dict(self.system.details([case.joined() for case in cases]))
            json.dumps(details, allow_nan=False)  # Fail here, so that the error is attributed to the system.
        return redacted(details)

    def _order(self, case: Case) -> list[int]:
        """Returns the indices of the case's endings, in the order in which the system sees them."""
        indices = range(len(case.endings))
        return list(indices) if self._sees_order else sorted(indices, key=case.endings.__getitem__)

    def _as_system_input(self, case: Case, order: list[int]) -> Case:
        reordered = case._replace(endings=[case.endings[index] for index in order])
        return reordered.with_punctuated_endings() if self._sees_parts else reordered.joined()

    def _validated_scores(self, scores: Any, cases: list[Case], wanted: str) -> dict[str, list[list[float]]]:
        if not isinstance(scores, Mapping) or not scores or not all(isinstance(rule, str) for rule in scores):
            raise self._bad_scores_error(f"returned {scores!r:.60}")
        rules = self._rules.setdefault(wanted, list(scores))
        if set(scores) != set(rules):
            raise self._bad_scores_error(
                f"gave the rules {rules} and then {list(scores)}, but the rules must not change"
            )
        checked = {}
        for rule, rows in scores.items():
            if not hasattr(rows, "__len__") or len(rows) != len(cases):
                raise self._bad_scores_error(
                    f"did not score each of {len(cases)} cases once under the rule {rule}", cases
                )
            checked[rule] = list(map(_floats_or_empty, rows))
            for case, row, numbers in zip(cases, rows, checked[rule], strict=True):
                if any(map(math.isnan, numbers)):
                    raise self._bad_scores_error(
                        f"gave NaN for the case {case.id or case.endings} under the rule {rule}"
                    )
                if len(numbers) != len(case.endings):
                    raise self._bad_scores_error(
                        f"gave {row!r:.60} for the case {case.id} under the rule {rule}", [case]
                    )
        return checked

    def _bad_scores_error(self, problem: str, cases: list[Case] | None = None) -> InputError:
        return InputError(
            f"The system {self._spec.name} ({self._spec.scorer}) {problem}. Its `score` method must return "
            'one number per ending, for each rule and case, such as {"score": [[0.2, 0.8], ...]}.'
            f"{self._two_endings_hint(cases or [])}"
        )

    def _two_endings_hint(self, cases: list[Case]) -> str:
        case = next((case for case in cases if len(case.endings) > 2), None)
        if case is None:
            return ""
        return (
            f" The case {case.id} has {len(case.endings)} endings. If this system supports only two endings, "
            f"list the two-ending sets in systems.{self._spec.name}.sets."
        )


def _labelled(case: Case, ending: str, contributions: Any) -> list[WordContribution]:
    words = contribution_labels(case, ending)
    return [WordContribution(word, float(amount)) for word, amount in zip(words, contributions, strict=True)]


def _floats_or_empty(row: Any) -> list[float]:
    try:
        return list(map(float, row))
    except (TypeError, ValueError):
        return []


def _built_in_class(spec: SystemSpec) -> Any:
    if spec.scorer not in SCORERS:
        raise InputError(f"This version of storycloze has no scorer {spec.scorer!r}. Upgrade storycloze.")
    return resolve_name(SCORERS[spec.scorer])


def check(job: Job, system: dict[str, Any]) -> None:
    """Checks, before any stage runs, that the scorer's class has the required methods and accepts its options."""
    spec = SystemSpec(**system)
    resolve_secrets(spec.options)
    if is_user_class(spec.scorer):
        scorer_class: Any = UserClass(spec.scorer, job.user_files).kind
    else:
        scorer_class = _built_in_class(spec)
    methods = ["score"]
    if spec.fitted_on:
        methods.append("fit_text" if spec.fitted_on in TEXTS else "fit")
        if not issubclass(scorer_class, Learner):
            raise InputError(
                f"The scorer {spec.scorer} is fitted on {spec.fitted_on}, so make it a subclass of Learner, "
                "and keep what it learns in `self.learned`."
            )
    for method in methods:
        is_unimplemented = getattr(scorer_class, method, None) in (None, getattr(Learner, method))
        if is_unimplemented:
            raise InputError(f"The scorer {spec.scorer} has no method `{method}`. Add one, as docs/your-own.md shows.")
    if spec.options:
        try:
            inspect.signature(scorer_class).bind(job, **spec.options)
        except TypeError as error:
            raise InputError(f"systems.{spec.name}.options do not fit {spec.scorer}: its `__init__` {error}.") from None
