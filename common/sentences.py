"""Splits English text into sentences by rule."""

import re
import runpy
from enum import Enum, auto
from functools import cache, lru_cache
from importlib import metadata

from common.text import normalize_text

# Matches any closing quotes or brackets after a sentence's final punctuation. Group 1 captures the next word, which
# must not start in lower case.
_AFTER_PUNCTUATION = r"""["')\]»”’]{0,4}+(?= ["'(\[«—“‘]{0,3}+([^ a-z,;:.!?)][^ ]{0,24}))"""
# Matches a possible end of a sentence: ".", "!", "?", or a dash that is followed by a closing quote.
_CANDIDATE = re.compile(rf"""[.!?—](?:(?<!—)|(?=["'”’])){_AFTER_PUNCTUATION}""")
# A faster `_CANDIDATE` for paragraphs that contain only periods, as most do. `re` searches for one character much
# faster than for any of four.
_PERIOD_CANDIDATE = re.compile(rf"\.{_AFTER_PUNCTUATION}")
# Used for lower-case text, where the next word may start with any letter.
_ANY_CASE_CANDIDATE = re.compile(r"""[.!?]["')\]»”’]{0,4}+(?= ["'(\[«—“‘]{0,3}+([^ ,;:.!?)][^ ]{0,24}))""")
_BEFORE_LOWER_CASE = re.compile(r"\. [a-z]")
_BEFORE_CAPITAL = re.compile(r"[.!?] (?!I\b)[A-Z]")
# Verbs of speech, as stems to which -s or -ed is added: "repli" matches "replies" and "replied".
_SPEECH_VERBS = """said say ask cri repli answer exclaim shout whisper call demand inquir enquir mutter murmur repeat
yell scream snap snapp wonder add gasp protest insist object retort plead begg urg warn declar announc explain continu
interrupt suggest observ remark respond rejoin admit admitt agre argu complain groan moan growl hiss roar bellow shriek
screech squeal wail sob sobb stammer stutter mumbl grumbl snarl bark blurt breath sigh laugh chuckl giggl sneer scoff
teas scold command order queri question echo counter persist pursu ventur offer prompt implor entreat ejaculat thunder
holler whin whimper sputter splutter pant chid mus crow cheer boom interject went.on broke.in put.in burst.out told
began thought spat howl yelp bawl""".split()
# A speech tag, such as ` Tom said`. ` He said` does not match, because a capitalised pronoun starts a new sentence.
_SPEECH_TAG = re.compile(
    r" (?!(?:He|She|It|They|We) )(?:I|(?:[A-Z][\w.'-]{0,20} ){0,2}[A-Z][\w'-]{0,20}) (?:\w{1,12}ly )?"
    rf"(?:{'|'.join(_SPEECH_VERBS)})(?:e?[ds])?\b"
)
_LOWER_CASE_SPEECH_TAG = re.compile(rf" (?:\w{{1,20}} ){{0,2}}(?:{'|'.join(_SPEECH_VERBS)})(?:e?[ds])?\b")
# The number of a list item, such as "3." or "IV.".
_LIST_NUMBER = re.compile(r"""["'(]?(?:\d{1,2}|[IVX]{1,4})\.""")
_LIST_NUMBER_CHARACTERS = 6
_YEAR = re.compile(r" \([^()]{0,40}\d{4}\)")
# An abbreviation such as "U.S." or "Ph.D.".
_DOTTED_ABBREVIATION = re.compile(r"(?:[A-Za-z]{1,2}\.){2,}")
_TITLES = frozenset(
    "mr mrs ms messrs mme mlle dr prof rev hon st mt ft gen col maj capt lt lieut sgt cpl pvt adm cmdr brig gov sen "
    "rep pres fr v vs cf e.g i.e viz".split()
)
# After a name, as in "Main St.", these mean Street and Drive.
_STREETS = frozenset(["St", "Dr"])
# In lower case, these abbreviations are ordinary words.
_ALSO_WORDS = frozenset("gen col hon rev rep prof brig sen ms mar sat sun".split())
# These count as abbreviations if a number follows ("Jan. 5"), and otherwise as names or ordinary words.
_ALSO_NAMES = frozenset("Al Ed Jan Mass Ill Wash Ore Del Pa La".split())
# These are abbreviations in any letter case.
_ABBREVIATIONS = frozenset(
    "approx etc sr esq dept univ ave blvd rd al est incl esp ca fl pp vol vols ed eds trans cit".split()
)
# Months, US states, and parts of the names of companies and people. These are abbreviations only as written here.
_CASED_ABBREVIATIONS = frozenset(
    "Feb Apr Jun Jul Aug Sep Sept Oct Nov Dec Ak Ala Ariz Ark Calif Colo Conn Fla Ga Ia Id Ind Kan Kans Ky Md Mich "
    "Minn Miss Mo Mont Neb Nebr Nev Okla Tenn Va Wis Bros Co co Corp Inc Ltd Jr".split()
)
# These are abbreviations only if a number follows.
_BEFORE_NUMBERS = frozenset("no nos fig figs op art ch sec pt ref max min mar sat sun".split())
# In phrases such as "said no" and "the art", the last word is not an abbreviation even if a number follows.
_PLAIN_PHRASE = re.compile(
    r"\b(?:(?:said|says?|answered|was|voted) no|(?:an?|the|his|her|my|their) (?:fig|art|[Ss]un))$"
)
# "lit." means "literally" at the start of a sentence, or after "(", "," or ";".
_LIT_ABBREVIATION = re.compile(r"(?:[(,;] ?|^)lit$")
# The last three letters of each word that may be an abbreviation.
_DOUBTFUL_TAILS = frozenset(
    word[-3:].lower()
    for word in {"lit", *_TITLES, *_ALSO_NAMES, *_ABBREVIATIONS, *_CASED_ABBREVIATIONS, *_BEFORE_NUMBERS}
)
# After these words, a single letter is a label ("Plan B."), not an initial.
_BEFORE_LETTERS = frozenset(
    "war part act book volume phase stage class type group grade plan vitamin hepatitis appendix figure table section "
    "series division model level an".split()
)
# After these words, "I." is the pronoun ("taller than I."), not an initial.
_BEFORE_THE_PRONOUN = frozenset("than as and am was did do have had will would shall can could said".split())
# After these names, "V." and "X." are numerals, not initials.
_MONARCHS = frozenset("Henry Charles George Louis Edward Philip Pius Leo Alfonso Ferdinand Afonso Malcolm".split())
# In lower-case text, these words show that a new sentence starts after an abbreviation.
_SENTENCE_OPENERS = frozenset("i he she it we they you his her my their then there".split())
_INITIAL = re.compile(r"[A-Z]\.")
# How many characters to examine before a period.
_LOOKBEHIND = 24


class _Word(Enum):
    ORDINARY = auto()
    TITLE = auto()
    ABBREVIATION = auto()
    NUMBERING = auto()
    LETTER = auto()


class FastSplitter:
    """Finds candidate boundaries with a regex. Abbreviations and spaCy's stop words decide the ambiguous ones."""

    def __init__(self) -> None:
        self._stop_words = spacy_stop_words()
        self._kind = lru_cache(maxsize=2**16)(self._classify)

    def __call__(self, text: str) -> list[str]:
        if is_lower_case := self._is_lower_case(text):
            candidates = _ANY_CASE_CANDIDATE
        else:
            candidates = _CANDIDATE if "?" in text or "!" in text or "—" in text else _PERIOD_CANDIDATE
        sentences = []
        start = 0
        for match in candidates.finditer(text):
            stop, end = match.span()
            # A quick test that decides most candidates: a period after a word that does not end like an abbreviation.
            tail = text[stop - 3 : stop]
            is_certain = text[end - 1] == "." and tail.isalnum() and tail.lower() not in _DOUBTFUL_TAILS
            may_be_list_number = end - start <= _LIST_NUMBER_CHARACTERS
            if (is_certain and not may_be_list_number) or self._is_boundary(text, start, match, is_lower_case):
                sentences.append(text[start:end])
                start = end + 1
        sentences.append(text[start:])
        return sentences

    def _is_lower_case(self, text: str) -> bool:
        """Returns whether the text's sentences start in lower case more often than with a capital."""
        starts_lower = text.lstrip("\"'")[:1].islower()
        if not starts_lower and not _BEFORE_LOWER_CASE.search(text):
            return False
        before_periods = (_word_before(text, period.start()) for period in _BEFORE_LOWER_CASE.finditer(text))
        lower_starts = starts_lower + sum(self._kind(word) is _Word.ORDINARY for word in before_periods)
        capital_starts = (not starts_lower) + len(_BEFORE_CAPITAL.findall(text))
        return lower_starts > capital_starts

    def _is_boundary(self, text: str, start: int, match: re.Match[str], is_lower_case: bool) -> bool:
        mark_index, end = match.span()
        speech_tag = _LOWER_CASE_SPEECH_TAG if is_lower_case else _SPEECH_TAG
        if text[mark_index] != ".":
            # Do not split before a year, as in `Oliver! (1968)`, or before a speech tag, as in `"Stop!" Tom said`.
            return not (_YEAR if end == mark_index + 1 else speech_tag).match(text, end)
        if end > mark_index + 1:  # A quotation that ends in an ellipsis may also have a speech tag.
            return not (text[mark_index - 1] == "." and speech_tag.match(text, end))
        if end - start <= _LIST_NUMBER_CHARACTERS and _LIST_NUMBER.fullmatch(text, start, end):
            return False
        before = text[max(start, mark_index - _LOOKBEHIND) : mark_index]
        following = match[1]
        word = before.rpartition(" ")[2]
        kind = self._kind_in_lower_case(word) if is_lower_case and word.islower() else self._kind(word)
        if kind is _Word.ORDINARY:
            return not (word.endswith("lit") and _LIT_ABBREVIATION.search(before))
        if kind is _Word.NUMBERING:
            is_numbered = following[0].isdigit() and not _PLAIN_PHRASE.search(before)
            return not is_numbered and not following.lower().startswith("cit.")
        if kind is _Word.LETTER and self._is_label(before, following):
            return True
        starts_sentence = following.rstrip(",").partition("'")[0].lower() in self._stop_words or text[end + 1] == '"'
        if is_lower_case:  # Without capitals, a stop word is too weak a sign: "at 5 p.m. on monday".
            starts_sentence = following.partition("'")[0].lower() in _SENTENCE_OPENERS and not word.endswith("..")
        return starts_sentence and (kind is not _Word.TITLE or self._ends_an_address(before))

    def _kind_in_lower_case(self, word: str) -> _Word:
        """Classifies a word in all-lowercase text, where no capital marks a title such as "prof" or the pronoun "i"."""
        if word == "i":
            return _Word.ORDINARY
        return _Word.ABBREVIATION if word in _TITLES and word in _ALSO_WORDS else self._kind(word)

    def _ends_an_address(self, text: str) -> bool:
        name, _, word = text.rpartition(" ")
        name = name.rpartition(" ")[2]
        # "Main St" and "5th St" are addresses, as is "main st" in all-lowercase text. "met Dr" is not.
        is_name = name.isalnum() and name.lower() not in self._stop_words and (word.islower() or not name[0].islower())
        return is_name and word.title() in _STREETS

    def _is_label(self, text: str, following: str) -> bool:
        """Returns whether the final letter is a label, a numeral or the pronoun "I", rather than an initial."""
        word = text[:-2].rpartition(" ")[2]
        letter = text[-1]
        if _INITIAL.match(following):
            return False
        if word.lower() in _BEFORE_LETTERS or (
            letter in "VX" and (word in _MONARCHS or following.startswith(word or " "))
        ):
            return True
        is_numeral = word.istitle() and word.isalpha() and not following.endswith(",")
        return letter == "I" and (is_numeral or word in _BEFORE_THE_PRONOUN)

    def _classify(self, word: str) -> _Word:
        """Classifies the word before a period."""
        word = re.split(r"""["(\[—/]|^'""", word)[-1]
        lower = word.lower()
        if word in _ALSO_WORDS:
            return _Word.ORDINARY
        if word in _ALSO_NAMES:
            return _Word.NUMBERING
        if word == "ft":
            return _Word.ABBREVIATION
        if lower in _TITLES and word != "V" and not (len(word) > 1 and word.isupper() and lower not in ("mr", "mrs")):
            return _Word.TITLE
        if lower in _BEFORE_NUMBERS:
            return _Word.NUMBERING
        if len(word) == 1 and word.isupper():
            return _Word.LETTER
        is_initial = len(word.rpartition("-")[2]) == 1 and word[-1].isalpha()
        known = word in _CASED_ABBREVIATIONS or lower in _ABBREVIATIONS
        is_ellipsis = word.endswith("..")
        if is_initial or known or is_ellipsis or _DOTTED_ABBREVIATION.fullmatch(f"{word}."):
            return _Word.ABBREVIATION
        return _Word.ORDINARY


def spacy_stop_words() -> set[str]:
    """Returns `spacy.lang.en.stop_words.STOP_WORDS` without importing spaCy, which takes seconds and imports torch."""
    module = metadata.distribution("spacy").locate_file("spacy/lang/en/stop_words.py")
    return runpy.run_path(str(module))["STOP_WORDS"]


def _word_before(text: str, stop: int) -> str:
    return text[max(0, stop - _LOOKBEHIND) : stop].rpartition(" ")[2]


fast_splitter = cache(FastSplitter)


def split_story(text: str) -> list[str]:
    """Returns the story's sentences. A single line is split by rule. Several lines are taken as one sentence each."""
    lines = list(filter(None, map(normalize_text, text.splitlines())))
    return fast_splitter()(lines[0]) if len(lines) == 1 else lines
