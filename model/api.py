"""The public Python interface: load a model folder, score endings, continue a story."""

import os
from collections.abc import Sequence
from typing import Self

import torch

from common import files
from common.errors import InputError
from common.job import Job
from common.tables import Case
from model.evaluation.generation import beam_search, sample
from model.evaluation.judge import CHUNK_CASES
from model.evaluation.loading import fitted_scorer, folder_job
from model.evaluation.neural import Neural
from model.evaluation.results import CaseScores, choose
from model.evaluation.rules import HEADLINE_RULE
from model.networks.hierarchical import HierarchicalNetwork

__all__ = ["InputError", "StoryModel"]

METHODS = ("greedy", "beam", "sample")


class StoryModel:
    """Whatever a system has learned. A story is a list of sentences."""

    def __init__(self, folder: str | os.PathLike[str], device: str = "auto", *, trust_code: bool = False) -> None:
        """Loads the folder at a path or URL. One that holds a user's own class runs it only with `trust_code`."""
        self._name = files.absolute(os.fspath(folder))
        self._scorer = fitted_scorer(folder_job(self._name, device, trust_code))

    @classmethod
    def of_job(cls, job: Job) -> Self:
        """Internal: `flows.api.load_system` is the way to a system that has no one folder."""
        model = cls.__new__(cls)
        model._name, model._scorer = job.settings["system"]["name"], fitted_scorer(job)
        return model

    @property
    def note(self) -> str:
        """What a reader of its scores should know, such as that a long story was cut."""
        return str(self._scorer.system.note)

    def score(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> list[float]:
        """Each ending's score after the story; higher is better. With no `pmi`, the default is its headline rule."""
        return self.score_many([(story, endings)], rule)[0]

    def choose(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> int:
        """The best ending, counted from 1. Of equal ones it is the one that sorts last, as in an evaluation."""
        return choose(Case("", [], list(endings)), self.score(story, endings, rule))

    def score_many(
        self, cases: Sequence[tuple[Sequence[str], Sequence[str]]], rule: str = HEADLINE_RULE
    ) -> list[list[float]]:
        """As `score`, in batches, for many (story, endings)."""
        checked = [Case("", _sentences(story), _sentences(endings)) for story, endings in cases]
        _require(all(case.endings for case in checked), "Give at least one ending to score.")
        chunks = (checked[start : start + CHUNK_CASES] for start in range(0, len(checked), CHUNK_CASES))
        return [_under(rule, scores) for chunk in chunks for scores in self._scorer.score(chunk)]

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
        """The story's next sentences, by the method `greedy`, `beam` or `sample`.

        With `no_repeat` above 0, none repeats a run of that many pieces, of its own or of the story so far.
        """
        _require(isinstance(no_repeat, int) and no_repeat >= 0, "no_repeat must be a number of pieces, or 0.")
        _require(method in METHODS, f"Unknown method {method!r}. Choose one of: {', '.join(METHODS)}.")
        _require(min(sentences, beams, temperature) > 0, "sentences, beams and temperature must be above 0.")
        system = self._scorer.system
        if not isinstance(system, Neural) or not isinstance(system.network, HierarchicalNetwork):
            raise InputError(f"The model {self._name} only scores endings. An encoder-decoder can write them.")
        told, random = _sentences(story), torch.Generator().manual_seed(seed)
        for _ in range(sentences):
            if method == "sample":
                tokens = sample(system.network, system.batcher, told, temperature, random, no_repeat)
            else:
                tokens = beam_search(system.network, system.batcher, told, beams if method == "beam" else 1, no_repeat)
            told.append(system.batcher.tokenizer.decode(tokens))
        return told[-sentences:]


def _under(rule: str, scores: CaseScores) -> list[float]:
    if rule == HEADLINE_RULE and rule not in scores:
        return next(iter(scores.values()))
    _require(rule in scores, f"Unknown rule {rule!r}. Choose one of: {', '.join(scores)}.")
    return scores[rule]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def _sentences(sentences: Sequence[str]) -> list[str]:
    _require(
        not isinstance(sentences, str),
        "Give the story as a list of sentences and its endings as a list, not as one string.",
    )
    listed = list(sentences)
    _require(all(isinstance(sentence, str) for sentence in listed), "Each sentence and each ending must be text.")
    return listed
