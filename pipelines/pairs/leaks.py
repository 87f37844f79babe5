"""Finds the held-out cases in training text, by runs of normalised words, wherever that text's sentences end."""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from common import files
from common.cases import Case, join_text
from common.migrations import has_sentence_hashes
from common.tables import read_cases

# The held-out cases as normalised words, with their endings sorted and no answers.
FINGERPRINTS_FILE = "fingerprints.txt"
# A run of this many of a case's words is a leak, as in the GPT-3 paper's study of contamination.
NGRAM_WORDS = 13
# So are its sentences: several in a row if they have this many words together, or else two within WINDOW_WORDS.
ADJACENT_WORDS, WINDOW_WORDS = 6, 100
# Anything shorter is common speech. Runs are looked up by this many of their first words.
SHORTEST_RUN = 4
# Around a leak, this many more sentences go too: they may be the rest of the story, reworded.
MARGIN_SENTENCES = 2

Words = tuple[str, ...]
# Where something starts and ends.
Span = tuple[int, int]

_APOSTROPHE = re.compile(r" ?n['’]t\b| ?['’](?=(?:s|m|d|re|ve|ll)\b)")
_TREEBANK_SPLIT = re.compile(
    r"(?<=\bcan) (?=not\b)|(?<=\b(?:gon|wan)) (?=na\b)|(?<=\bgot) (?=ta\b)|(?<=\b(?:gim|lem)) (?=me\b)"
)
_ACCENT = re.compile("[\u0300-\u036f\u00ad]")
_WORD = re.compile(r"[^\W_]+")
_ASCII_WORDS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))


def normalised_words(text: str) -> list[str]:
    """Returns the words in lower case, with no accents or punctuation, and each contraction as one word."""
    text = text.lower()
    if "n n" in text or "t ta" in text or "m me" in text:
        text = _TREEBANK_SPLIT.sub("", text)
    if "'" in text or "’" in text:
        text = _APOSTROPHE.sub(lambda match: match[0].strip().replace("'", "").replace("’", ""), text)
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def fingerprint(case: Case) -> str:
    """Returns a JSON line with the sentences before the case's endings, the endings, and the text after them."""

    def normalised(texts: Iterable[str]) -> list[str]:
        return list(filter(None, (" ".join(normalised_words(text)) for text in texts)))

    # HellaSwag puts a label and a colon before the first sentence.
    story = [part for sentence in (*case.context, case.question) for part in sentence.split(": ")]
    # The text that a case came from may lack its lead-in, as it does COPA's "because".
    endings = [*case.endings, *(join_text(case.lead_in, ending) for ending in case.endings)]
    return json.dumps([normalised(story), sorted(set(normalised(endings))), normalised([case.following])])


def fingerprints_of(cases: Iterable[Case]) -> str:
    return "\n".join(sorted(set(map(fingerprint, cases))))


def write_held_out_cases(cloze: str, cases: Iterable[Case]) -> None:
    files.write_bytes(f"{cloze}/{FINGERPRINTS_FILE}", fingerprints_of(cases).encode())


def leak_finder(cloze: str) -> "LeakFinder":
    fingerprints = files.read_bytes(f"{cloze}/{FINGERPRINTS_FILE}").decode()
    if has_sentence_hashes(fingerprints):  # Those do not tell which sets were held out.
        fingerprints = fingerprints_of(chain.from_iterable(read_cases(cloze).values()))
    return _cached_finder(fingerprints)


class Leak(NamedTuple):
    # The lines of the fingerprints that it matches.
    cases: Sequence[int]
    sentences: Span
    words: Words


class LeakFinder:
    def __init__(self, fingerprints: str) -> None:
        # Runs are kept as hashes, since a large set has millions. By a run's first words, its possible lengths.
        self._lengths: dict[int, tuple[int, ...]] = {}
        # By a run that is a leak, and by a sentence that is none by itself, the cases that have it.
        self._leaks: dict[int, tuple[int, ...]] = {}
        self._cases: dict[int, tuple[int, ...]] = {}
        for number, line in enumerate(fingerprints.splitlines()):
            story, endings, following = ([tuple(text.split()) for text in part] for part in json.loads(line))
            short = {text for text in (*story, *endings, *following) if SHORTEST_RUN <= len(text) < NGRAM_WORDS}
            runs = {run for ending in endings or [()] for run in _leak_ngrams([*story, ending, *following])}
            case = (number,)  # Nearly every run belongs to one case, and these share this tuple.
            for index, found in ((self._cases, short), (self._leaks, runs)):
                for key in map(self._register, found):
                    index[key] = index.get(key, ()) + case

    def _register(self, run: Words) -> int:
        start = hash(run[:SHORTEST_RUN])
        self._lengths[start] = _with_length(self._lengths.get(start, ()), len(run))
        return hash(run)

    def leaks_in(self, sentences: Sequence[str]) -> list[Leak]:
        if not self._lengths:
            return []
        by_sentence = list(map(normalised_words, sentences))
        ends, words = list(accumulate(map(len, by_sentence))), tuple(chain.from_iterable(by_sentence))
        return [
            Leak(cases, (bisect_right(ends, start), bisect_right(ends, end - 1) + 1), words[start:end])
            for cases, (start, end) in self._leaked_words(words)
        ]

    def _leaked_words(self, words: Words) -> Iterator[tuple[Sequence[int], Span]]:
        starts = map(hash, zip(*(words[i:] for i in range(SHORTEST_RUN)), strict=False))
        # By case, the latest of its sentences to have been seen, and where.
        latest: dict[int, tuple[int, Span]] = {}
        for start, lengths in enumerate(map(self._lengths.get, starts)):
            for length in lengths or ():
                run, end = hash(words[start : start + length]), min(start + length, len(words))
                if run in self._leaks:
                    yield self._leaks[run], (start, end)
                for case in self._cases.get(run, ()):
                    other, (other_start, other_end) = latest.get(case, (run, (0, 0)))
                    if other != run and other_end <= start <= other_end + WINDOW_WORDS:
                        yield [case], (other_start, end)
                    latest[case] = run, (start, end)

    def without_leaks(self, passages: list[list[str]]) -> list[list[str]]:
        """Returns what is left of a document's passages once every leak is cut out."""
        leaks = [leak.sentences for leak in self.leaks_in(list(chain.from_iterable(passages)))]
        if not leaks:
            return passages
        cut = {place for start, end in leaks for place in range(start - MARGIN_SENTENCES, end + MARGIN_SENTENCES)}
        kept: list[list[str]] = []
        for passage, first in zip(passages, accumulate(map(len, passages), initial=0), strict=False):
            kept.append([])
            for place, sentence in enumerate(passage, first):
                if place in cut:
                    kept.append([])
                else:
                    kept[-1].append(sentence)
        return list(filter(None, kept))


# A worker takes many work items.
_cached_finder = lru_cache(maxsize=1)(LeakFinder)


@cache
def _with_length(lengths: tuple[int, ...], length: int) -> tuple[int, ...]:
    """Returns the lengths with one more. The cache makes millions of runs share a few tuples."""
    return lengths if length in lengths else (*lengths, length)


def _leak_ngrams(sentences: list[Words]) -> Iterator[Words]:
    """Yields the n-grams that identify a story with one of its endings."""
    words = tuple(chain.from_iterable(sentences))
    if SHORTEST_RUN <= len(words) < NGRAM_WORDS:
        yield words
    yield from (words[start : start + NGRAM_WORDS] for start in range(len(words) - NGRAM_WORDS + 1))
    for first in range(len(sentences)):
        _, *runs = accumulate(sentences[first : first + ADJACENT_WORDS])
        if (run := next((run for run in runs if len(run) >= ADJACENT_WORDS), ())) and len(run) < NGRAM_WORDS:
            yield run
