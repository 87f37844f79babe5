"""How clean the sentences are, by checks that share no pattern with the cleaner."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from common.text import plain
from pipelines.books.paragraphs import paragraphs_of
from pipelines.funnel import Funnel
from pipelines.pairs.fingerprints import letters
from pipelines.segmenting.splitters import load_splitter
from pipelines.wikipedia.markup import TooDeepError
from pipelines.wikipedia.stage import WIKIPEDIA
from pipelines.wikipedia.wikitext import prose

MARKUP = re.compile(r"\{\{|\}\}|\[\[|\]\]|'''|</?[a-z]+[ >/]|&[a-z]+;|\bthumb\||\b\d+px\b|https?://|\w\|\w|={2}|^[*#]")
# Empty brackets, stranded punctuation, or a word that needs a number or a noun and is followed by none.
HOLE = re.compile(
    r"\(\W{0,3}\)|\([,;]|\s[,;]|[,;]\s*[,;)]|^[,;)]| (?:the|an|approximately)[,.;](?: |$)"
    r"| (?:of|is|about|at|to|from) (?:long|wide|tall|per)\b[,. ](?!\w)| (?:the|an) (?:of|and|in|is) "
)
# Markup that is never closed, or closed only at the very end.
HOSTILE = [
    *["<ref>", "<ref ", "<!--", "<small>a ", "<nowiki>", "</ref>", "[[", "[[a|", "[[File:a|[[b]]", "[http://a "],
    *["{{a}}", "{{convert|1|[[a", "}}", "{|\n", "'''", "("],
    *["({{IPAc-en|a}} ", "A. ", ". ", ".", '"', "=", "&a", "a\n", "a ", "[Illustration", "![a](", "_", "-", "\\", "` "],
]


def faults(sentences: list[str]) -> dict[str, float]:
    return {
        "sentences": len(sentences),
        "markup": sum(bool(MARKUP.search(sentence)) for sentence in sentences) / len(sentences),
        "holes": sum(bool(HOLE.search(sentence)) for sentence in sentences) / len(sentences),
    }


def recall(ours: list[str], theirs: list[str]) -> float:
    """The share of a peer's whole, clean sentences whose start or end is in our text."""
    text = letters("".join(ours))
    known = {text[i : i + 24] for i in range(len(text))}
    whole = [letters(s) for s in theirs if len(s) > 60 and s[-1] == "." and not MARKUP.search(s) and not HOLE.search(s)]
    return sum(bare[:24] in known or bare[-24:] in known for bare in whole) / len(whole)


def boundary_f1(gold_file: Path, split: Callable[[str], list[str]]) -> float:
    def ends(sentences: list[str]) -> set[int]:
        return set(accumulate(len(plain(sentence).replace(" ", "")) for sentence in sentences[:-1]))

    agreed = total = 0
    for line in gold_file.read_text("utf-8").splitlines():
        gold = json.loads(line)["sentences"]
        wanted, found = ends(gold), ends(split(" ".join(gold)))
        agreed, total = agreed + len(wanted & found), total + len(wanted) + len(found)
    return 200 * agreed / total


def hostile_growth() -> dict[str, float]:
    """For each repeated piece of markup, how many times longer ten times as much takes. Linear is 10."""

    def seconds(text: str) -> float:
        started, funnel = time.process_time(), Funnel()
        paragraphs_of(text)
        with suppress(TooDeepError):
            WIKIPEDIA.passages(prose(text, funnel), load_splitter("fast"), funnel)
        return time.process_time() - started

    def least(piece: str, size: int) -> float:
        return min(seconds(f"It is {piece * (size // len(piece))} so.") for _ in range(2))

    return {piece: least(piece, 200_000) / least(piece, 20_000) for piece in HOSTILE}
