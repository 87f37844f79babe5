"""Measures the accuracy of sentence splitting, and the cleaner's running time on pathological markup."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from common.text import normalize_text
from pipelines.books.paragraphs import paragraphs_of
from pipelines.funnel import Funnel
from pipelines.segmenting.splitters import load_splitter
from pipelines.wikipedia.markup import TooDeepError
from pipelines.wikipedia.stage import WIKIPEDIA
from pipelines.wikipedia.wikitext import prose

# Markup that is never closed, or closed only at the very end.
HOSTILE_MARKUP = [
    *["<ref>", "<ref ", "<!--", "<small>a ", "<nowiki>", "</ref>", "[[", "[[a|", "[[File:a|[[b]]", "[http://a "],
    *["{{a}}", "{{convert|1|[[a", "}}", "{|\n", "'''", "("],
    *["({{IPAc-en|a}} ", "A. ", ". ", ".", '"', "=", "&a", "a\n", "a ", "[Illustration", "![a](", "_", "-", "\\", "` "],
    *["[^a", "[^a]: b\n ", "> ", "a_", "A! ", "1\n", "\fA\n"],
]


def boundary_f1(gold_file: Path, split: Callable[[str], list[str]]) -> float:
    """Returns the F1 score, in percent, of the splitter's sentence boundaries against the gold boundaries."""

    def boundary_offsets(sentences: list[str]) -> set[int]:
        return set(accumulate(len(normalize_text(sentence).replace(" ", "")) for sentence in sentences[:-1]))

    matches = total = 0
    for line in gold_file.read_text("utf-8").splitlines():
        gold = json.loads(line)["sentences"]
        expected = boundary_offsets(gold)
        predicted = boundary_offsets(split(" ".join(gold)))
        matches += len(expected & predicted)
        total += len(expected) + len(predicted)
    return 200 * matches / total


def hostile_growth() -> dict[str, float]:
    """Returns, for each piece of markup, how much the time grows when the input grows tenfold. Linear growth is 10."""

    def seconds(text: str) -> float:
        started = time.process_time()
        funnel = Funnel()
        paragraphs_of(text)
        with suppress(TooDeepError):
            WIKIPEDIA.passages(prose(text, funnel), load_splitter("fast"), funnel)
        return time.process_time() - started

    def best_seconds(piece: str, size: int) -> float:
        return min(seconds(f"It is {piece * (size // len(piece))} so.") for _ in range(3))

    return {piece: best_seconds(piece, 500_000) / best_seconds(piece, 50_000) for piece in HOSTILE_MARKUP}
