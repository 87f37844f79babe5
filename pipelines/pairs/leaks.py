"""Finds the held-out cases in training text, by runs of normalised words, wherever that text's sentences end."""

import json
import re
import sys
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from common import files
from common.cases import Case, join_text
from common.migrations import has_sentence_hashes
from common.tables import read_cases
from pipelines.pairs.stock_text import CaseWords, StockText, Words, group_by_story, ngrams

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

# Where something starts and ends.
Span = tuple[int, int]
# Cases, as line numbers of the fingerprints.
Lines = tuple[int, ...]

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
    """Returns a JSON line with the sentences of the case's context, endings, following text and any question."""

    def normalised(texts: Iterable[str]) -> list[str]:
        return list(filter(None, (" ".join(normalised_words(text)) for text in texts)))

    def sentences(texts: Iterable[str]) -> list[str]:
        # HellaSwag puts a label and a colon before the first sentence.
        return normalised(part for text in texts for part in text.split(": "))

    context = case.context
    question = case.question
    if not question and len(context) > 1 and context[-1].endswith("?"):
        *context, question = context
    if _has_blank(case):
        # A copy of the set has the blank still empty.
        endings = [*case.joined().endings, join_text(case.lead_in, "_", case.following)]
        following = []
    else:
        # The text that a case came from may lack its lead-in, as it does COPA's "because".
        endings = [*case.endings, *(join_text(case.lead_in, ending) for ending in case.endings)]
        following = normalised([case.following])
    parts = [sentences(context), sorted(set(normalised(endings))), following]
    return json.dumps([*parts, sentences([question])] if question else parts)


def _has_blank(case: Case) -> bool:
    """Returns whether the endings stand in mid-sentence, and so are no sentences of their own."""
    if not case.following or any(ending.endswith((".", "!", "?")) for ending in case.endings):
        return False
    return bool(case.lead_in) or not case.following[0].isupper()


def _parse(fingerprint: str) -> CaseWords:
    # Interned, each distinct word of a large set is stored once.
    parts = json.loads(fingerprint)
    return CaseWords(*(tuple(tuple(map(sys.intern, text.split())) for text in part) for part in parts))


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
    """Finds cases in text. Its rules for a part of a case ignore stock text, and a whole copy may include that."""

    def __init__(self, fingerprints: str) -> None:
        # Runs are kept as hashes, since a large set has millions. By a run's first words, its possible lengths.
        self._lengths: dict[int, tuple[int, ...]] = {}
        # By a run that is a leak, and by a sentence that is none by itself, the cases that have it.
        self._leaks: dict[int, Lines] = {}
        self._sentences: dict[int, Lines] = {}
        self._options = _ShortOptions()

        lines_of_case: defaultdict[CaseWords, list[int]] = defaultdict(list)
        for number, line in enumerate(fingerprints.splitlines()):
            lines_of_case[_parse(line)].append(number)
        stories = group_by_story(lines_of_case)
        stock = StockText(stories)
        further_stories: Counter[int] = Counter()
        for story in stories:
            runs: dict[Words, Lines] = {}
            for case in story:
                lines = tuple(lines_of_case[case])  # Nearly every run belongs to one case, and these share this tuple.
                for run in self._add_case(case, lines, stock):
                    runs[run] = runs.get(run, ()) + lines
            for run, lines in runs.items():
                key = self._register(run)
                if key in self._leaks:
                    further_stories[key] += 1
                # A run across sentences may be stock, though none of those sentences is.
                is_stock = further_stories[key] >= stock.max_sharing
                self._leaks[key] = () if is_stock else self._leaks.get(key, ()) + lines

    def _add_case(self, case: CaseWords, lines: Lines, stock: StockText) -> set[Words]:
        """Indexes the case's short sentences and options, and returns the runs that are each a leak of it."""
        own_story = stock.removed_from([*case.context, *case.question])
        own_endings = [stock.removed_from([ending]) for ending in case.endings]
        own_following = stock.removed_from(case.following)
        own_sentences = [*own_story, *chain.from_iterable(own_endings), *own_following]
        for sentence in set(own_sentences):
            if SHORTEST_RUN <= len(sentence) < NGRAM_WORDS:
                key = self._register(sentence)
                self._sentences[key] = self._sentences.get(key, ()) + lines
        runs = {run for ending in own_endings or [[]] for run in _partial_runs([*own_story, *ending, *own_following])}

        story = _joined([*case.context, *case.question])
        wholes = [story + ending + _joined(case.following) for ending in case.endings or [()]]
        if own_sentences == [*case.context, *case.question, *case.endings, *case.following]:
            # The n-grams already cover a longer case.
            return runs | {whole for whole in wholes if SHORTEST_RUN <= len(whole) < NGRAM_WORDS}
        if len(story) >= SHORTEST_RUN and len(_joined(own_story)) < NGRAM_WORDS:
            options = [ending for ending, own in zip(case.endings, own_endings, strict=True) if own == [ending]]
            self._options.add(self._register(story), options, lines)
        runs |= {whole for whole in wholes if len(whole) >= SHORTEST_RUN}
        for sentences in (case.context, case.context + case.question):
            if len(whole := _joined(sentences)) >= (ADJACENT_WORDS if len(sentences) > 1 else NGRAM_WORDS):
                runs.add(whole)
        return runs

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
        starts = map(hash, ngrams(words, SHORTEST_RUN))
        # By case, the latest of its sentences to have been seen, and where.
        latest: dict[int, tuple[int, Span]] = {}
        for start, lengths in enumerate(map(self._lengths.get, starts)):
            for length in lengths or ():
                if (end := start + length) > len(words):
                    continue
                run = hash(words[start:end])
                if cases := self._leaks.get(run):
                    yield cases, (start, end)
                if run in self._options.stories:
                    for case, length_to_option in self._options.cases_in(run, words[end : end + WINDOW_WORDS]):
                        yield [case], (start, end + length_to_option)
                for case in self._sentences.get(run, ()):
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


class _ShortOptions:
    """Finds a quiz's case that has little text of its own, as its whole question followed by most of its options."""

    def __init__(self) -> None:
        self.stories: set[int] = set()
        # By a story and an option's first word, the option's possible lengths. By a story and an option, its cases.
        self._lengths: dict[tuple[int, str], tuple[int, ...]] = {}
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
        """Yields each case that has enough options in these words, with the position where an option ends."""
        seen: defaultdict[int, set[Words]] = defaultdict(set)
        for start, word in enumerate(after_story):
            for length in self._lengths.get((story, word), ()):
                option = after_story[start : start + length]
                for case in self._cases.get((story, option), ()):
                    seen[case].add(option)
                    if len(seen[case]) >= self._options_needed[case]:
                        yield case, start + len(option)


# A worker takes many work items.
_cached_finder = lru_cache(maxsize=1)(LeakFinder)


@cache
def _with_length(lengths: tuple[int, ...], length: int) -> tuple[int, ...]:
    """Returns the lengths with one more. The cache makes millions of runs share a few tuples."""
    return lengths if length in lengths else (*lengths, length)


def _joined(sentences: Iterable[Words]) -> Words:
    return tuple(chain.from_iterable(sentences))


def _partial_runs(sentences: list[Words]) -> Iterator[Words]:
    """Yields the n-grams, and the runs of short sentences, that identify a story with one of its endings."""
    yield from ngrams(_joined(sentences), NGRAM_WORDS)
    for first in range(len(sentences)):
        _, *runs = accumulate(sentences[first : first + ADJACENT_WORDS])
        if (run := next((run for run in runs if len(run) >= ADJACENT_WORDS), ())) and len(run) < NGRAM_WORDS:
            yield run
