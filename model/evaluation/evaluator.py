"""Scores sets of cases in chunks, and saves each chunk so that an interrupted stage can resume.

A case is a story with its candidate endings. The shuffled-context control scores the same endings with another case's
story as the context, which shows how much a system relies on the story.
"""

import hashlib
import json
import random
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import numpy as np

from common import files
from common.cases import Case
from common.events import Progress, note
from common.plurals import counted
from model.evaluation.folds import held_out_masks
from model.evaluation.results import CaseScores, SetScores
from model.evaluation.scorers import Scorer

FOLDS = 5
CHUNK_CASES = 512


def swap_contexts(cases: list[Case]) -> list[Case]:
    """Returns the cases of the shuffled-context control, in which each case's story is replaced by a different one.

    Cases that share a story get the same replacement story. Returns an empty list if all cases share one story.
    """
    first_with_story: dict[str, Case] = {}
    for case in cases:
        first_with_story.setdefault(case.story_id, case)
    if len(first_with_story) < 2:
        return []
    order = random.Random(0).sample(list(first_with_story), len(first_with_story))
    replacement_story_ids = dict(zip(order, order[1:] + order[:1], strict=True))
    return [_with_story_of(case, first_with_story[replacement_story_ids[case.story_id]]) for case in cases]


def _with_story_of(case: Case, donor: Case) -> Case:
    """Returns the case with the donor's story.

    If the case has no context, its lead-in (the start of the sentence that each ending finishes) is replaced too.
    """
    return case._replace(context=donor.context, lead_in=case.lead_in if case.context else donor.lead_in)


def digest_of_cases(cases: list[Case]) -> str:
    return hashlib.sha256(json.dumps(cases).encode()).hexdigest()[:16]


def _count_words(cases: list[Case]) -> int:
    return sum(len(text.split()) for case in cases for text in (*case.context, *case.endings))


class Evaluator:
    def __init__(self, scorer: Scorer, work: str, to_score: list[Case]) -> None:
        """`to_score` is used only to size the progress bar. List a case twice if it is also scored in the control."""
        self._scorer = scorer
        self._folder = f"{work}/scores"
        # Progress is in words, so that the estimated time left is accurate when sets differ in length.
        self._progress = Progress(_count_words(to_score), "words")
        if saved := files.listing(self._folder):
            note(f"resuming, with {counted(len(saved), 'chunks')} of scores from the interrupted run")

    def score(self, cases: list[Case], swap: bool) -> SetScores:
        return SetScores(self._score(cases), self._score(swap_contexts(cases)) if swap else [])

    def cross_validate(self, cases: list[Case], answers: list[int]) -> SetScores:
        """Scores each case with a model that was fitted without that case's story."""
        story_ids = np.array([case.story_id for case in cases], dtype=object)
        controls = swap_contexts(cases)
        real: dict[int, CaseScores] = {}
        swapped: dict[int, CaseScores] = {}
        for held_out in held_out_masks(story_ids, FOLDS):
            test = np.flatnonzero(held_out).tolist()
            train = np.flatnonzero(~held_out).tolist()
            # The fit is lazy, so that a fold whose scores are already saved is not fitted again.
            fit_once = cache(partial(self._scorer.fit, [cases[i] for i in train], [answers[i] for i in train]))
            real.update(zip(test, self._score([cases[i] for i in test], fit_once), strict=True))
            swapped.update(zip(test, self._score([controls[i] for i in test], fit_once), strict=True))
        return SetScores([real[i] for i in range(len(cases))], [swapped[i] for i in range(len(cases))])

    def _score(self, cases: list[Case], prepare: Callable[[], None] = lambda: None) -> list[CaseScores]:
        """Scores the cases in chunks. Calls `prepare` before each chunk whose scores are not already saved."""
        scores = []
        for start in range(0, len(cases), CHUNK_CASES):
            chunk = cases[start : start + CHUNK_CASES]
            scores += self._score_chunk(chunk, prepare)
            self._progress.advance(_count_words(chunk))
        return scores

    def _score_chunk(self, cases: list[Case], prepare: Callable[[], None]) -> list[CaseScores]:
        url = f"{self._folder}/{digest_of_cases(cases)}.json"
        with suppress(FileNotFoundError, ValueError):
            return files.read_json(url)
        prepare()
        scores = self._scorer.score(cases)
        files.write_bytes(url, json.dumps(scores).encode())
        return scores
