"""The public Python interface: load a model folder, score endings, continue a story."""

import os
from collections.abc import Iterable, Sequence, Sized
from contextlib import suppress
from typing import Self

import torch

from common import files
from common.cases import Case, choose
from common.errors import InputError
from common.redaction import redact
from common.sentences import split_story
from common.text import normalize_text
from model.evaluation.cross_validation import CASES_FILE, FittedCases, read_cross_validation
from model.evaluation.evaluator import CHUNK_CASES, swap_contexts
from model.evaluation.generation import beam_search, sample
from model.evaluation.loading import fitted_scorer, folder_config
from model.evaluation.neural import Neural
from model.evaluation.registry import SystemConfig
from model.evaluation.results import CONTAMINATED, CaseScores, SetScores, truncation_note
from model.evaluation.rules import HEADLINE_RULE, resolve_rule, scores_under
from model.hardware import without_tf32
from model.networks.hierarchical import HierarchicalNetwork

__all__ = ["InputError", "StoryModel"]

METHODS = ("greedy", "beam", "sample")


class StoryModel:
    """A trained system that scores endings. A story is running text, or a list of sentences."""

    def __init__(self, folder: str | os.PathLike[str], device: str = "auto", *, trust_code: bool = False) -> None:
        """Loads the folder at a path or URL. A user's own class in it is run only with `trust_code`."""
        url = files.absolute(os.fspath(folder))
        self._load(url, folder_config(url, device, trust_code))

    @classmethod
    def from_config(cls, config: SystemConfig) -> Self:
        """Loads a system that has no folder of its own. The public way to do so is `load_system`."""
        model = cls.__new__(cls)
        model._load(config.system.name, config)
        return model

    def _load(self, name: str, config: SystemConfig) -> None:
        self._name, self._scorer = name, fitted_scorer(config)
        self._scored = self._truncated = 0
        self._fitted_on = config.system.fitted_on if config.system.supervised else ""
        has_record = self._fitted_on and files.exists(f"{config.inputs['fit']}/{CASES_FILE}")
        self._fitted = FittedCases.read(config.inputs["fit"]) if has_record else None
        self._cross_validated = read_cross_validation(config.inputs["fit"]) if has_record else SetScores([], [])
        self._fitted_seen: set[int] = set()

    @property
    def note(self) -> str:
        """Returns the caveats on its scores, such as how many of the cases so far were truncated."""
        cut = truncation_note(self._truncated, self._scored) if self._truncated else ""
        own = redact(str(self._scorer.system.note))
        label = CONTAMINATED if self.contaminated and CONTAMINATED not in own else ""
        return "; ".join(filter(None, [own, label, cut, self._fitting_note()]))

    def _fitting_note(self) -> str:
        if self._fitted_on and not self._fitted:
            return f"it was fitted on the {self._fitted_on} set, and its folder does not record which cases those were"
        count = len(self._fitted_seen)
        return f"it was fitted on {count:,} of these cases, whose scores are cross-validated" if count else ""

    @property
    def is_supervised(self) -> bool:
        """Returns whether the system was fitted on a set's answers. This is not public."""
        return bool(self._fitted_on)

    @property
    def contaminated(self) -> bool:
        """Returns whether the model is known to have been trained on text of the Story Cloze Test."""
        return bool(self._scorer.system.contaminated)

    def score(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> list[float]:
        """Returns each ending's score; higher is better. A system with no `pmi` defaults to its headline rule."""
        return self.score_many([(story, endings)], rule)[0]

    def choose(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> int:
        """Returns the best ending, counted from 1. A tie is broken as in an evaluation."""
        scores = self.score(story, endings, rule)
        return choose(_case(story, endings), scores)

    def score_many(
        self, cases: Sequence[tuple[Sequence[str], Sequence[str]]], rule: str = HEADLINE_RULE
    ) -> list[list[float]]:
        """Scores many (story, endings) pairs, in batches."""
        cases = list(cases)
        _require(
            all(isinstance(case, Sized) and not isinstance(case, str | dict) and len(case) == 2 for case in cases),
            "Give a list of (story, endings) pairs. storycloze.predict takes a table of cases.",
        )
        checked = [_case(story, endings) for story, endings in cases]
        _require(all(case.endings for case in checked), "Give at least one ending to score.")
        found = zip(checked, self.score_cases(checked, rule), strict=True)
        return [scores_under(resolve_rule(rule, by_rule), case, by_rule) for case, by_rule in found]

    def score_cases(self, cases: list[Case], rule: str = "") -> list[CaseScores]:
        """Scores cases under every rule, or at least under the one given. This is not public.

        A case that the system was fitted on gets its cross-validated scores.
        """
        return self._score(cases, rule, self.fitted_indices(cases), self._cross_validated.with_its_story)

    def score_control(self, cases: list[Case], rule: str = "") -> list[CaseScores]:
        """Scores the cases' shuffled-context control, if they can have one. This is not public."""
        if not (controls := swap_contexts(cases)):
            return []
        return self._score(controls, rule, self.fitted_indices(cases), self._cross_validated.with_another_story)

    def fitted_indices(self, cases: list[Case]) -> dict[int, int]:
        """Finds the cases that the system was fitted on, and rejects altered copies of those. This is not public."""
        return self._fitted.indices(cases, self._name) if self._fitted else {}

    @without_tf32()
    def _score(
        self, cases: list[Case], rule: str, fitted: dict[int, int], stored: list[CaseScores]
    ) -> list[CaseScores]:
        unseen = [case for index, case in enumerate(cases) if index not in fitted]
        chunks = (unseen[start : start + CHUNK_CASES] for start in range(0, len(unseen), CHUNK_CASES))
        scores = iter([by_rule for chunk in chunks for by_rule in self._scorer.score(chunk, rule)])
        self._scored += len(cases)
        self._truncated += self._scorer.count_truncated(cases)
        self._fitted_seen.update(fitted.values())
        return [stored[fitted[index]] if index in fitted else next(scores) for index in range(len(cases))]

    @without_tf32()
    def generate(
        self,
        story: Sequence[str],
        sentences: int = 1,
        method: str = "greedy",
        *,
        beams: int = 5,
        temperature: float = 1.0,
        seed: int = 0,
        no_repeat: int = 0,
    ) -> list[str]:
        """Returns the story's next sentences, by the method `greedy`, `beam` or `sample`.

        With `no_repeat` above 0, no n-gram of that many tokens is repeated, from the sentence or the story.
        """
        _require(isinstance(no_repeat, int) and no_repeat >= 0, "no_repeat must be a number of tokens, or 0.")
        _require(method in METHODS, f"Unknown method {method!r}. Choose one of: {', '.join(METHODS)}.")
        _require(min(sentences, beams, temperature) > 0, "sentences, beams and temperature must be above 0.")
        system = self._scorer.system
        if not isinstance(system, Neural) or not isinstance(system.network, HierarchicalNetwork):
            raise InputError(f"The model {self._name} only scores endings. An encoder-decoder can write them.")
        context, random = _story(story), torch.Generator().manual_seed(seed)
        for _ in range(sentences):
            if method == "sample":
                tokens = sample(system.network, system.batcher, context, temperature, random, no_repeat)
            else:
                tokens = beam_search(
                    system.network, system.batcher, context, beams if method == "beam" else 1, no_repeat
                )
            context.append(system.batcher.tokenizer.decode(tokens))
        return context[-sentences:]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def _case(story: Sequence[str], endings: Sequence[str]) -> Case:
    sentences = split_story(_normalized(story)) if isinstance(story, str) else list(map(_normalized, _texts(story)))
    return Case("", sentences, list(map(_normalized, _texts(endings))))


def _normalized(text: str) -> str:
    """Normalises text as `predict` does each cell of a table of cases."""
    with suppress(ImportError):  # A cluster may lack ftfy, and then it reads no tables either.
        from ftfy import fix_encoding

        text = fix_encoding(text)
    return normalize_text(text)


def _story(story: Sequence[str]) -> list[str]:
    return split_story(story) if isinstance(story, str) else _texts(story)


def _texts(texts: Sequence[str]) -> list[str]:
    _require(not isinstance(texts, str), "Give the endings as a list, not as one string.")
    listed = list(texts) if isinstance(texts, Iterable) else [texts]
    _require(all(isinstance(text, str) for text in listed), "Each sentence and each ending must be text.")
    return listed
