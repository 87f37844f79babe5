"""The public Python interface: load a model folder, score endings, continue a story."""

import os
from collections.abc import Sequence
from typing import Self

import torch

from common import files
from common.cases import Case, choose
from common.errors import InputError
from common.job import Job
from common.redaction import MASK, has_redactions, redact
from model.evaluation.generation import beam_search, sample
from model.evaluation.judge import CHUNK_CASES
from model.evaluation.loading import fitted_scorer, folder_job
from model.evaluation.neural import Neural
from model.evaluation.results import CONTAMINATED, CaseScores, truncation_note
from model.evaluation.rules import HEADLINE_RULE, resolve_rule, scores_under
from model.networks.hierarchical import HierarchicalNetwork

__all__ = ["InputError", "StoryModel"]

METHODS = ("greedy", "beam", "sample")


class StoryModel:
    """Whatever a system has learned. A story is a list of sentences."""

    def __init__(self, folder: str | os.PathLike[str], device: str = "auto", *, trust_code: bool = False) -> None:
        """Loads the folder at a path or URL. One that holds a user's own class runs it only with `trust_code`."""
        url = files.absolute(os.fspath(folder))
        self._load(url, folder_job(url, device, trust_code))

    @classmethod
    def of_job(cls, job: Job) -> Self:
        """Internal: `flows.api.load_system` is the way to a system that has no one folder."""
        model = cls.__new__(cls)
        model._load(job.settings["system"]["name"], job)
        return model

    def _load(self, name: str, job: Job) -> None:
        self._name, self._scorer = name, fitted_scorer(job)
        self._scored = self._truncated = 0
        self._lacks_secrets = has_redactions(job.settings["system"].get("options"))

    @property
    def note(self) -> str:
        """What a reader of its scores should know, such as how many of the cases so far were cut."""
        cut = truncation_note(self._truncated, self._scored) if self._truncated else ""
        secrets = f"the credentials in its options were not stored, and stand as {MASK}" if self._lacks_secrets else ""
        own = redact(str(self._scorer.system.note))
        label = CONTAMINATED if self.contaminated and CONTAMINATED not in own else ""
        return "; ".join(filter(None, [own, label, cut, secrets]))

    @property
    def contaminated(self) -> bool:
        """Whether it is known to have been trained on text of the Story Cloze Test."""
        return bool(self._scorer.system.contaminated)

    def score(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> list[float]:
        """Each ending's score after the story; higher is better. With no `pmi`, the default is its headline rule."""
        return self.score_many([(story, endings)], rule)[0]

    def choose(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> int:
        """The best ending, counted from 1. A tie is broken at random, seeded by the text, as in an evaluation."""
        scores = self.score(story, endings, rule)
        return choose(Case("", list(story), list(endings)), scores)

    def score_many(
        self, cases: Sequence[tuple[Sequence[str], Sequence[str]]], rule: str = HEADLINE_RULE
    ) -> list[list[float]]:
        """As `score`, in batches, for many (story, endings)."""
        checked = [Case("", _sentences(story), _sentences(endings)) for story, endings in cases]
        _require(all(case.endings for case in checked), "Give at least one ending to score.")
        found = zip(checked, self.score_cases(checked), strict=True)
        return [scores_under(resolve_rule(rule, by_rule), case, by_rule) for case, by_rule in found]

    def score_cases(self, cases: list[Case]) -> list[CaseScores]:
        """Internal: under every rule, for cases with all their parts."""
        chunks = (cases[start : start + CHUNK_CASES] for start in range(0, len(cases), CHUNK_CASES))
        scores = [by_rule for chunk in chunks for by_rule in self._scorer.score(chunk)]
        self._scored += len(cases)
        self._truncated += self._scorer.count_truncated(cases)
        return scores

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
