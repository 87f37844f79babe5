"""Sentence splitters, all on spaCy. It takes seconds to import, which only the workers should pay."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any

from common.errors import InputError
from common.imports import import_quickly
from pipelines.segmenting.documents import Splitter

# spaCy's models take about 1 GB for each 100,000 characters.
MODEL_CHARACTERS = 20_000

_AFTER_STOP = r"""["')\]»”’]{0,4}+(?= ["'(\[«—“‘]{0,3}+([^ a-z,;:.!?)][^ ]{0,24}))"""
_CANDIDATE = re.compile(rf"""[.!?—](?:(?<!—)|(?=["'”’])){_AFTER_STOP}""")
# `re` finds one character much faster than any of four, and most paragraphs have only this one.
_FULL_STOP = re.compile(rf"\.{_AFTER_STOP}")
# Without their -e, -s or -ed.
_SPEECH_VERBS = """said say ask cri repli answer exclaim shout whisper call demand inquir enquir mutter murmur repeat
yell scream snap snapp wonder add gasp protest insist object retort plead begg urg warn declar announc explain continu
interrupt suggest observ remark respond rejoin admit admitt agre argu complain groan moan growl hiss roar bellow shriek
screech squeal wail sob sobb stammer stutter mumbl grumbl snarl bark blurt breath sigh laugh chuckl giggl sneer scoff
teas scold command order queri question echo counter persist pursu ventur offer prompt implor entreat ejaculat thunder
holler whin whimper sputter splutter pant chid mus crow cheer boom interject went.on broke.in put.in burst.out told
began thought spat howl yelp bawl""".split()
# A tag's pronoun would be in lower case.
_SPEECH_TAG = re.compile(
    r" (?!(?:He|She|It|They|We) )(?:I|(?:[A-Z][\w.'-]{0,20} ){0,2}[A-Z][\w'-]{0,20}) (?:\w{1,12}ly )?"
    rf"(?:{'|'.join(_SPEECH_VERBS)})(?:e?[ds])?\b"
)
_LABEL = re.compile(r"""["'(]?(?:\d{1,2}|[IVX]{1,4})\.""")
_YEAR = re.compile(r" \([^()]{0,40}\d{4}\)")
_DOTTED = re.compile(r"(?:[A-Za-z]{1,2}\.){2,}")
_TITLES = frozenset(
    "mr mrs ms messrs mme mlle dr prof rev hon st mt ft gen col maj capt lt lieut sgt cpl pvt adm cmdr brig gov sen "
    "rep pres fr v vs cf e.g i.e viz lit".split()
)
# Abbreviations that spaCy's tokenizer does not know; the second kind are words unless a number follows.
_ABBREVIATIONS = frozenset(
    "approx etc sr esq dept univ ave blvd rd al est incl esp ca fl pp vol vols ed eds trans".split()
)
_BEFORE_NUMBERS = frozenset("no nos fig figs op art ch sec pt ref max min mar sat sun".split())
# After one of these a single letter is a label, and no initial.
_BEFORE_LETTERS = frozenset(
    "war part act book volume phase stage class type group grade plan vitamin hepatitis appendix figure table section "
    "series division model level".split()
)
_BEFORE_THE_PRONOUN = frozenset("than as and am was did do have had will would shall can could said".split())
_INITIAL = re.compile(r"[A-Z]\.")


class _Word(Enum):
    ORDINARY = auto()
    TITLE = auto()
    ABBREVIATION = auto()
    NUMBERING = auto()
    LETTER = auto()


class FastSplitter:
    """A pattern proposes boundaries; spaCy's tokenizer and stop words settle the doubtful ones."""

    def __init__(self) -> None:
        english = import_quickly("spacy.lang.en", without=["torch"]).English.Defaults
        self._exceptions, self._stop_words = english.tokenizer_exceptions, english.stop_words
        self._kind = lru_cache(maxsize=2**16)(self._classify)

    def __call__(self, text: str) -> list[str]:
        sentences, start = [], 0
        for match in (_CANDIDATE if "?" in text or "!" in text or "—" in text else _FULL_STOP).finditer(text):
            stop, end = match.span()
            # No abbreviation is as long as this, which settles half of all cases.
            if (text[end - 1] == "." and text[stop - 7 : stop].isalnum()) or self._is_boundary(text, start, match):
                sentences.append(text[start:end])
                start = end + 1
        sentences.append(text[start:])
        return sentences

    def _is_boundary(self, text: str, start: int, match: re.Match[str]) -> bool:
        stop, end = match.span()
        if text[stop] != ".":
            # A year in brackets belongs to the title before it, and a tag to its speech.
            return not (_YEAR if end == stop + 1 else _SPEECH_TAG).match(text, end)
        if end > stop + 1:  # A speech that trails off may have a tag too.
            return not (text[stop - 1] == "." and _SPEECH_TAG.match(text, end))
        if end - start <= 6 and _LABEL.fullmatch(text, start, end):
            return False
        floor = max(start, stop - 24)
        kind = self._kind(text[max(text.rfind(" ", floor, stop) + 1, floor) : stop])
        if kind is _Word.ORDINARY:
            return True
        following = match[1]
        if kind is _Word.NUMBERING:
            return not following[0].isdigit()
        if kind is _Word.LETTER and self._is_label(text[floor:stop], following):
            return True
        opens = following.rstrip(",").partition("'")[0].lower() in self._stop_words or text[end + 1] == '"'
        return kind is not _Word.TITLE and opens

    def _is_label(self, text: str, following: str) -> bool:
        """Whether its last letter is no initial. Few names start with I, which is mostly a numeral or the pronoun."""
        word, letter = text[:-2].rpartition(" ")[2], text[-1]
        if _INITIAL.match(following):
            return False
        if word.lower() in _BEFORE_LETTERS:
            return True
        is_numeral = word.istitle() and word.isalpha() and not following.endswith(",")
        return letter == "I" and (is_numeral or word in _BEFORE_THE_PRONOUN)

    def _classify(self, word: str) -> _Word:
        """What the word before a full stop is."""
        word = re.split(r"""["(\[—/]|^'""", word)[-1]
        lower = word.lower()
        if lower in _TITLES and word != "V" and not (len(word) > 1 and word.isupper() and lower not in ("mr", "mrs")):
            return _Word.TITLE
        if lower in _BEFORE_NUMBERS:
            return _Word.NUMBERING
        if len(word) == 1 and word.isupper():
            return _Word.LETTER
        is_initial = len(word.rpartition("-")[2]) == 1 and word[-1].isalpha()
        known = len(self._exceptions.get(f"{word}.", ())) == 1 or lower in _ABBREVIATIONS
        is_pause = word.endswith("..")
        return (
            _Word.ABBREVIATION if is_initial or known or is_pause or _DOTTED.fullmatch(f"{word}.") else _Word.ORDINARY
        )


class ModelSplitter:
    def __init__(self, nlp: Any) -> None:
        self.nlp = nlp

    def __call__(self, text: str) -> list[str]:
        return [sentence for span in self._spans(text) if (sentence := span.strip())]

    def _spans(self, text: str) -> Iterator[str]:
        start = 0
        while len(text) - start > MODEL_CHARACTERS:
            # A window's last sentence may be cut short, so the next window starts with it.
            *whole, last = self.nlp(text[start : start + MODEL_CHARACTERS]).sents
            yield from (sentence.text for sentence in whole or [last])
            start += last.start_char if whole else MODEL_CHARACTERS
        yield from (sentence.text for sentence in self.nlp(text[start:]).sents)


@cache
def load_splitter(name: str) -> Splitter:
    if name == "fast":
        return FastSplitter()
    import spacy

    if name == "sentencizer":
        nlp = spacy.blank("en")
        nlp.add_pipe("sentencizer")
        return ModelSplitter(nlp)
    model = "en_core_web_sm" if name == "senter" else name
    try:
        nlp = spacy.load(model)
    except OSError:
        raise InputError(
            f"segment.splitter = {name!r} needs the spaCy model {model}, which is not installed. "
            f"Run `python -m spacy download {model}`, give a model's folder, or use `fast`."
        ) from None
    if name == "senter":
        nlp.select_pipes(enable=[])
        nlp.enable_pipe("senter")
    if not nlp("One. Two.").has_annotation("SENT_START"):
        raise InputError(f"The spaCy model {model} sets no sentence boundaries. Choose another segment.splitter.")
    return ModelSplitter(nlp)
