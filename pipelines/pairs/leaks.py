"""Finds leaks: copies of held-out cases (the evaluation cases that must not be trained on) in the training text.

A case's *fingerprint* is its text as normalised words. *Stock text* is text that many cases share (see `stock_text`).
Matching uses runs (sequences) of normalised words, so it does not depend on how the text was split into sentences.
"""

import json
import re
import sys
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from common import files
from common.cases import Case, join_text
from common.migrations import has_sentence_hashes
from common.tables import read_cases
from pipelines.pairs.stock_text import CaseWords, StockText, Words, group_by_story, ngrams

# The held-out cases as normalised words, with their endings sorted and no answers.
FINGERPRINTS_FILE = "fingerprints.txt"
# This many consecutive words from a case count as a leak, as in the contamination study of the GPT-3 paper.
NGRAM_WORDS = 13
# Consecutive sentences from a case are a leak if they total at least this many words.
ADJACENT_WORDS = 6
# Any two sentences from one case are a leak if they appear at most this many words apart in the training text.
WINDOW_WORDS = 100
# A run with fewer words than this is ignored as a common phrase. A run's first `SHORTEST_RUN` words are also its key in
# the index.
SHORTEST_RUN = 4
# This many sentences on each side of a leak are removed too, because they may paraphrase the rest of the story.
MARGIN_SENTENCES = 2

# The size of the table that rules out most positions in a text as the start of a run. It must be a power of two.
_START_TABLE_SIZE = 2**23

# A start index and an exclusive end index.
Span = tuple[int, int]
# Cases, identified by their line numbers in the fingerprints file.
Lines = tuple[int, ...]

# Matches the apostrophe of a contraction, with any space that a tokenizer put before it, as in "do n't" or "he 's".
_APOSTROPHE = re.compile(r" ?n['’]t\b| ?['’](?=(?:s|m|d|re|ve|ll)\b)")
# Matches the space that Penn Treebank tokenisation puts inside a word, as in "can not" or "gon na".
_TREEBANK_SPLIT = re.compile(
    r"(?<=\bcan) (?=not\b)|(?<=\b(?:gon|wan)) (?=na\b)|(?<=\bgot) (?=ta\b)|(?<=\b(?:gim|lem)) (?=me\b)"
)
_ACCENT = re.compile("[\u0300-\u036f\u00ad]")
_WORD = re.compile(r"[^\W_]+")
_PUNCTUATION_TO_SPACE = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))


def normalised_words(text: str) -> list[str]:
    """Returns the words in lower case, with no accents or punctuation, and each contraction as one word."""
    text = text.lower()
    if "n n" in text or "t ta" in text or "m me" in text:
        text = _TREEBANK_SPLIT.sub("", text)
    if "'" in text or "’" in text:
        text = _APOSTROPHE.sub(lambda match: match[0].strip().replace("'", "").replace("’", ""), text)
    if text.isascii():
        return text.encode().translate(_PUNCTUATION_TO_SPACE).decode().split()
    return _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def fingerprint(case: Case) -> str:
    """Returns a JSON line with the sentences of the case's context, endings, following text and any question."""

    def normalised(texts: Iterable[str]) -> list[str]:
        return list(filter(None, (" ".join(normalised_words(text)) for text in texts)))

    def sentences(texts: Iterable[str]) -> list[str]:
        # Split at colons, because HellaSwag puts a label and a colon before the first sentence.
        return normalised(part for text in texts for part in text.split(": "))

    context = case.context
    question = case.question
    if not question and len(context) > 1 and context[-1].endswith("?"):
        *context, question = context
    if _has_blank(case):
        # Also match the sentence with its blank unfilled, as it appears in a published copy of the set.
        endings = [*case.joined().endings, join_text(case.lead_in, "_", case.following)]
        following = []
    else:
        # Match each ending with and without the lead-in (the start of its sentence, such as COPA's "because"), since
        # the case's source text may lack the lead-in.
        endings = [*case.endings, *(join_text(case.lead_in, ending) for ending in case.endings)]
        following = normalised([case.following])
    parts = [sentences(context), sorted(set(normalised(endings))), following]
    return json.dumps([*parts, sentences([question])] if question else parts)


def _has_blank(case: Case) -> bool:
    """Returns whether the endings fill a blank in mid-sentence, rather than being whole sentences."""
    if not case.following or any(ending.endswith((".", "!", "?")) for ending in case.endings):
        return False
    return bool(case.lead_in) or not case.following[0].isupper()


def _parse_fingerprint(fingerprint: str) -> CaseWords:
    # Interning stores each distinct word of a large set only once.
    parts = json.loads(fingerprint)
    return CaseWords(*(tuple(tuple(map(sys.intern, text.split())) for text in part) for part in parts))


def fingerprints_of(cases: Iterable[Case]) -> str:
    return "\n".join(sorted(set(map(fingerprint, cases))))


def write_held_out_cases(cloze_folder: str, cases: Iterable[Case]) -> None:
    files.write_bytes(f"{cloze_folder}/{FINGERPRINTS_FILE}", fingerprints_of(cases).encode())


def leak_finder(cloze_folder: str) -> "LeakFinder":
    """Returns a finder for the held-out cases in `cloze_folder`, the output of the `cloze` stage."""
    fingerprints = files.read_bytes(f"{cloze_folder}/{FINGERPRINTS_FILE}").decode()
    if has_sentence_hashes(fingerprints):  # An old format, which does not say which sets are held out. Use all.
        fingerprints = fingerprints_of(chain.from_iterable(read_cases(cloze_folder).values()))
    return _cached_finder(fingerprints)


class Leak(NamedTuple):
    # The matching cases, as line numbers in the fingerprints file.
    cases: Sequence[int]
    sentences: Span
    words: Words


class LeakFinder:
    """Finds copies of cases in text.

    A partial copy is recognised only by text that is not stock text. A complete copy is recognised by all of its text.
    """

    def __init__(self, fingerprints: str) -> None:
        # Runs are stored as hashes, because a large set has millions of them.
        # Maps the `_start_key` of a run's first words to the lengths of the runs that start with those words.
        self._lengths: dict[int, tuple[int, ...]] = {}
        # Maps a run that is a leak to the cases that contain it.
        self._leaks: dict[int, Lines] = {}
        # Maps a sentence that is too short to be a leak by itself to the cases that contain it.
        self._sentences: dict[int, Lines] = {}
        self._stock_case_finder = _StockCaseFinder()

        lines_of_case: defaultdict[CaseWords, list[int]] = defaultdict(list)
        for number, line in enumerate(fingerprints.splitlines()):
            lines_of_case[_parse_fingerprint(line)].append(number)
        stories = group_by_story(lines_of_case)
        stock = StockText(stories)
        # For each run, the number of stories that contain it, not counting the first.
        further_stories: Counter[int] = Counter()
        for story in stories:
            runs: dict[Words, Lines] = {}
            for case in story:
                lines = tuple(lines_of_case[case])  # The case's runs share this tuple, to save memory.
                for run in self._add_case(case, lines, stock):
                    runs[run] = runs.get(run, ()) + lines
            for run, lines in runs.items():
                run_hash = self._index_run(run)
                if run_hash in self._leaks:
                    further_stories[run_hash] += 1
                # Stories with different sentences can still share words across a sentence boundary. If many do, those
                # words are stock text too.
                is_stock = further_stories[run_hash] >= stock.max_sharing
                self._leaks[run_hash] = () if is_stock else self._leaks.get(run_hash, ()) + lines
        self._may_start_run = np.zeros(_START_TABLE_SIZE, bool)
        self._may_start_run[np.fromiter(self._lengths, np.int64) & (_START_TABLE_SIZE - 1)] = True

    def _add_case(self, case: CaseWords, lines: Lines, stock: StockText) -> set[Words]:
        """Indexes the case's short sentences and its endings, and returns the runs that count as leaks of the case."""
        non_stock_story = stock.removed_from([*case.context, *case.question])
        non_stock_endings = [stock.removed_from([ending]) for ending in case.endings]
        non_stock_following = stock.removed_from(case.following)
        non_stock_sentences = [*non_stock_story, *chain.from_iterable(non_stock_endings), *non_stock_following]
        for sentence in set(non_stock_sentences):
            if SHORTEST_RUN <= len(sentence) < NGRAM_WORDS:
                sentence_hash = self._index_run(sentence)
                self._sentences[sentence_hash] = self._sentences.get(sentence_hash, ()) + lines
        runs = {
            run
            for ending in non_stock_endings or [[]]
            for run in _partial_runs([*non_stock_story, *ending, *non_stock_following])
        }

        story = _joined([*case.context, *case.question])
        full_texts = [story + ending + _joined(case.following) for ending in case.endings or [()]]
        if non_stock_sentences == [*case.context, *case.question, *case.endings, *case.following]:
            # The case has no stock text. Its n-grams cover it, unless its whole text is shorter than one n-gram.
            return runs | {full_text for full_text in full_texts if SHORTEST_RUN <= len(full_text) < NGRAM_WORDS}
        if len(story) >= SHORTEST_RUN and len(_joined(non_stock_story)) < NGRAM_WORDS:
            options = [
                ending
                for ending, non_stock in zip(case.endings, non_stock_endings, strict=True)
                if non_stock == [ending]
            ]
            self._stock_case_finder.add(self._index_run(story), options, lines)
        runs |= {full_text for full_text in full_texts if len(full_text) >= SHORTEST_RUN}
        for sentences in (case.context, case.context + case.question):
            if len(full_text := _joined(sentences)) >= (ADJACENT_WORDS if len(sentences) > 1 else NGRAM_WORDS):
                runs.add(full_text)
        return runs

    def _index_run(self, run: Words) -> int:
        """Records the run's length under its first words, and returns the run's hash."""
        start = _start_key(*map(hash, run[:SHORTEST_RUN]))
        self._lengths[start] = _with_length(self._lengths.get(start, ()), len(run))
        return hash(run)

    def leaks_in(self, sentences: Sequence[str]) -> list[Leak]:
        if not self._lengths:
            return []
        by_sentence = list(map(normalised_words, sentences))
        words = tuple(chain.from_iterable(by_sentence))
        ends = list(accumulate(map(len, by_sentence)))
        return [
            Leak(cases, (bisect_right(ends, start), bisect_right(ends, end - 1) + 1), words[start:end])
            for cases, (start, end) in self._leaked_words(words)
        ]

    def _possible_runs(self, words: Words) -> Iterator[Span]:
        """Yields the spans that have the first words and the length of an indexed run."""
        hashes = np.fromiter(map(hash, words), np.int64, len(words))
        keys = _start_key(hashes[:-3], hashes[1:-2], hashes[2:-1], hashes[3:])
        (starts,) = self._may_start_run[keys & (_START_TABLE_SIZE - 1)].nonzero()
        for start, key in zip(starts.tolist(), keys[starts].tolist(), strict=True):
            for length in self._lengths.get(key, ()):
                if start + length <= len(words):
                    yield start, start + length

    def _leaked_words(self, words: Words) -> Iterator[tuple[Sequence[int], Span]]:
        # Maps each case to the hash and the span of its most recently matched sentence.
        latest: dict[int, tuple[int, Span]] = {}
        for start, end in self._possible_runs(words):
            run = hash(words[start:end])
            if cases := self._leaks.get(run):
                yield cases, (start, end)
            if run in self._stock_case_finder.stories:
                for case, option_end_offset in self._stock_case_finder.cases_in(run, words[end : end + WINDOW_WORDS]):
                    yield [case], (start, end + option_end_offset)
            for case in self._sentences.get(run, ()):
                other, (other_start, other_end) = latest.get(case, (run, (0, 0)))
                if other != run and other_end <= start <= other_end + WINDOW_WORDS:
                    yield [case], (other_start, end)
                latest[case] = run, (start, end)

    def without_leaks(self, passages: list[list[str]]) -> list[list[str]]:
        """Returns a document's passages with every leak removed. A passage is split wherever text was removed."""
        leaks = [leak.sentences for leak in self.leaks_in(list(chain.from_iterable(passages)))]
        if not leaks:
            return passages
        cut = {index for start, end in leaks for index in range(start - MARGIN_SENTENCES, end + MARGIN_SENTENCES)}
        kept: list[list[str]] = []
        for passage, first in zip(passages, accumulate(map(len, passages), initial=0), strict=False):
            kept.append([])
            for index, sentence in enumerate(passage, first):
                if index in cut:
                    kept.append([])
                else:
                    kept[-1].append(sentence)
        return list(filter(None, kept))


class _StockCaseFinder:
    """Finds cases that are mostly stock text.

    A match is the case's whole *story* (its context and question), followed by over half of its *options* (its endings
    that contain no stock text).
    """

    def __init__(self) -> None:
        self.stories: set[int] = set()
        # Maps (story hash, first word of an option) to the lengths of those options.
        self._lengths: dict[tuple[int, str], tuple[int, ...]] = {}
        # Maps (story hash, option) to the cases that contain both.
        self._cases: dict[tuple[int, Words], Lines] = {}
        self._options_needed: dict[int, int] = {}

    def add(self, story: int, options: list[Words], lines: Lines) -> None:
        if len(options) < 2:
            return
        self.stories.add(story)
        self._options_needed.update(dict.fromkeys(lines, len(options) // 2 + 1))
        for option in options:
            self._lengths[story, option[0]] = _with_length(self._lengths.get((story, option[0]), ()), len(option))
            self._cases[story, option] = self._cases.get((story, option), ()) + lines

    def cases_in(self, story: int, after_story: Words) -> Iterator[tuple[int, int]]:
        """Yields (case, end) for each case that has over half of its options in `after_story`.

        `end` is the position in `after_story` at which the latest matching option ends.
        """
        seen: defaultdict[int, set[Words]] = defaultdict(set)
        for start, word in enumerate(after_story):
            for length in self._lengths.get((story, word), ()):
                option = after_story[start : start + length]
                for case in self._cases.get((story, option), ()):
                    seen[case].add(option)
                    if len(seen[case]) >= self._options_needed[case]:
                        yield case, start + len(option)


# A worker processes many work items, and builds the finder only once.
_cached_finder = lru_cache(maxsize=1)(LeakFinder)


def _start_key(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Combines the hashes of a run's first `SHORTEST_RUN` words. Takes integers, or arrays with one for each run."""
    return first ^ (second >> 1) ^ (third >> 2) ^ (fourth >> 3)


@cache
def _with_length(lengths: tuple[int, ...], length: int) -> tuple[int, ...]:
    """Returns `lengths` with `length` added. The cache lets millions of runs share a few tuples."""
    return lengths if length in lengths else (*lengths, length)


def _joined(sentences: Iterable[Words]) -> Words:
    return tuple(chain.from_iterable(sentences))


def _partial_runs(sentences: list[Words]) -> Iterator[Words]:
    """Yields the n-grams, and the runs of short sentences, that identify a story with one of its endings."""
    yield from ngrams(_joined(sentences), NGRAM_WORDS)
    for first in range(len(sentences)):
        _, *runs = accumulate(sentences[first : first + ADJACENT_WORDS])  # Runs of two or more sentences.
        shortest = next((run for run in runs if len(run) >= ADJACENT_WORDS), ())
        if shortest and len(shortest) < NGRAM_WORDS:
            yield shortest
