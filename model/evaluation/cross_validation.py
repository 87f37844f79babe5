"""Stores a supervised system's cross-validated scores, and recognises its training cases (the "fitted cases").

A case is a story with its candidate endings. The system has seen the answers to the fitted cases, so scoring them
again would inflate its accuracy. Their cross-validated scores are used instead.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable

from common import files
from common.cases import Case
from common.errors import InputError
from common.text import story_key
from model.evaluation.results import SetScores

SCORES_FILE = "cross-validation.json"
# For each case, in the order of SCORES_FILE: the hashes of its story, of the whole case, and of each of its parts.
# A part is a sentence or an ending.
CASES_FILE = "fitted-cases.json"
FILES = (SCORES_FILE, CASES_FILE)
# A new case is an altered copy of a fitted case if it has the same story, or if the two cases share:
# - at least SHARED_PARTS of the new case's endings, or
# - at least SHARED_PARTS parts, which also make up at least half of the new case's parts.
# The second rule requires half of the parts, because unrelated Story Cloze stories can share two sentences.
SHARED_PARTS = 2
# A part is ignored if it is too short or too common to identify a case: if it has fewer than MIN_PART_WORDS words, or
# occurs in more than MAX_STORIES_WITH_PART stories.
MIN_PART_WORDS = 3
MAX_STORIES_WITH_PART = 2


def save_cross_validation(folder: str, cases: list[Case], scores: SetScores) -> None:
    files.write_bytes(f"{folder}/{SCORES_FILE}", json.dumps(scores).encode())
    files.write_bytes(f"{folder}/{CASES_FILE}", json.dumps(list(map(_hashes, cases))).encode())


def read_cross_validation(folder: str) -> SetScores:
    return SetScores(*files.read_json(f"{folder}/{SCORES_FILE}"))


class FittedCases:
    """Recognises the cases that a system was fitted on, and altered copies of those cases."""

    def __init__(self, hashes: list[list[str]]) -> None:
        self._index_by_case_hash = {case_hash: index for index, (_, case_hash, *_) in enumerate(hashes)}
        # Exclude the empty story. Otherwise, all cases with a question but no story would count as the same story.
        self._stories = {story for story, *_ in hashes} - {_hash("")}
        self._stories_with_part: defaultdict[str, set[str]] = defaultdict(set)
        for story, case_hash, *parts in hashes:
            for part in parts:
                self._stories_with_part[part].add(story if story in self._stories else case_hash)

    @classmethod
    def of(cls, cases: list[Case]) -> "FittedCases":
        return cls(list(map(_hashes, cases)))

    @classmethod
    def read(cls, folder: str) -> "FittedCases":
        return cls(files.read_json(f"{folder}/{CASES_FILE}"))

    def has_seen(self, case: Case) -> bool:
        story, case_hash, *parts = _hashes(case)
        if case_hash in self._index_by_case_hash or story in self._stories:
            return True
        shares_endings = self._max_shared_parts(_part_hashes(case.endings)) >= SHARED_PARTS
        return shares_endings or self._max_shared_parts(parts) >= max(SHARED_PARTS, len(parts) / 2)

    def _max_shared_parts(self, parts: list[str]) -> int:
        """Returns the largest number of the given parts that occur in a single fitted story."""
        shared: Counter[str] = Counter()
        for part in parts:
            stories = self._stories_with_part.get(part, ())
            if len(stories) <= MAX_STORIES_WITH_PART:
                shared.update(stories)
        return max(shared.values(), default=0)

    def indices(self, cases: list[Case], system: str) -> dict[int, int]:
        """Maps the index of each fitted case in `cases` to the index of its cross-validated scores.

        Raises:
            InputError: If a case is an altered copy of a fitted case, and so has no cross-validated scores.
        """
        indices = {
            i: self._index_by_case_hash.get(_hashes(case)[1]) for i, case in enumerate(cases) if self.has_seen(case)
        }
        if altered := [cases[i] for i, index in indices.items() if index is None]:
            example = altered[0].id or " ".join(altered[0].context)[:60]
            raise InputError(
                f"{system} was fitted on the stories of {len(altered):,} of these cases, such as {example!r}, so its "
                "accuracy would be too high. Remove those cases, or pass them exactly as they were fitted."
            )
        return {i: index for i, index in indices.items() if index is not None}


def _hashes(case: Case) -> list[str]:
    """Returns the hashes of the case's story, of the whole case, and of each of its parts."""
    texts = [*case.context, case.question, case.lead_in, case.following, *case.endings]
    return [_hash(case.story_id), _hash(json.dumps(case._replace(id=""))), *_part_hashes(texts)]


def _part_hashes(texts: Iterable[str]) -> list[str]:
    parts = {story_key([text]) for text in texts if len(text.split()) >= MIN_PART_WORDS}
    return list(map(_hash, sorted(parts)))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
