"""Puts cases to a system, a chunk at a time. The scores are kept as they come, so that a stage resumes."""

import json
import random
from contextlib import suppress
from itertools import count

from common import files
from common.cases import Case
from common.events import Progress, note
from model.evaluation.results import CaseScores, SetScores
from model.evaluation.scorers import Scorer

FOLDS = 5
CHUNK_CASES = 512


def swap_contexts(cases: list[Case]) -> list[Case]:
    """Each case gets another's story."""
    order = random.Random(0).sample(range(len(cases)), len(cases))
    donors = dict(zip(order, order[1:] + order[:1], strict=True))
    return [_with_story_of(case, cases[donors[i]]) for i, case in enumerate(cases)]


def _with_story_of(case: Case, donor: Case) -> Case:
    """A case may have no story but its lead-in."""
    return case._replace(context=donor.context, lead_in=case.lead_in if case.context else donor.lead_in)


class Judge:
    def __init__(self, scorer: Scorer, work: str, total_cases: int) -> None:
        self._scorer, self._folder = scorer, f"{work}/scores"
        self._progress, self._chunk_numbers = Progress(total_cases, "cases"), count()
        self._waiting_fit: tuple[list[Case], list[int]] | None = None
        if kept := files.listing(self._folder):
            note(f"resuming, with {len(kept)} chunks of scores from the interrupted run")

    def fit_when_needed(self, cases: list[Case], answers: list[int]) -> None:
        """That is, once a score is asked for that an earlier run has not left."""
        self._waiting_fit = cases, answers

    def fit_now(self) -> None:
        if self._waiting_fit:
            self._scorer.fit(*self._waiting_fit)
            self._waiting_fit = None

    def scores(self, cases: list[Case], swap: bool) -> SetScores:
        return SetScores(self._scores(cases), self._scores(swap_contexts(cases)) if swap else [])

    def cross_validated(self, cases: list[Case], answers: list[int]) -> SetScores:
        """Each case is judged by a fit that never saw its story."""
        stories = sorted({case.story_id for case in cases})
        fold_of_story = {story: number % FOLDS for number, story in enumerate(stories)}
        folds = [fold_of_story[case.story_id] for case in cases]
        real: dict[int, CaseScores] = {}
        swapped: dict[int, CaseScores] = {}
        for held_out in range(FOLDS):
            judged = [i for i, fold in enumerate(folds) if fold == held_out]
            fitted = [i for i, fold in enumerate(folds) if fold != held_out]
            self.fit_when_needed([cases[i] for i in fitted], [answers[i] for i in fitted])
            scores = self.scores([cases[i] for i in judged], swap=True)
            real.update(zip(judged, scores.with_its_story, strict=True))
            swapped.update(zip(judged, scores.with_another_story, strict=True))
        return SetScores([real[i] for i in range(len(cases))], [swapped[i] for i in range(len(cases))])

    def _scores(self, cases: list[Case]) -> list[CaseScores]:
        scores = []
        for start in range(0, len(cases), CHUNK_CASES):
            chunk = cases[start : start + CHUNK_CASES]
            scores += self._kept_or_new(chunk)
            self._progress.advance(len(chunk))
        return scores

    def _kept_or_new(self, cases: list[Case]) -> list[CaseScores]:
        url = f"{self._folder}/{next(self._chunk_numbers):06}.json"
        with suppress(FileNotFoundError, ValueError):
            return files.read_json(url)
        self.fit_now()
        scores = self._scorer.score(cases)
        files.write_bytes(url, json.dumps(scores).encode())
        return scores
