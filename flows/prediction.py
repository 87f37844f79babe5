"""`storycloze predict`: a part of the file at a time, so that memory does not grow with it."""

import csv
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO

from common.cases import choose, is_tie
from flows.configuration.file_search import find_files
from flows.configuration.sources import without_answers_files
from model.evaluation.rules import resolve_rule, scores_under
from pipelines.stories.cases import how_it_was_read, tables_in_parts

if TYPE_CHECKING:
    from model.api import StoryModel


def _files_of_cases(location: str) -> list[str]:
    return list(without_answers_files(find_files(location, "Check the path.")))


def check_cases(location: str, say: Callable[[str], None]) -> int:
    """Reads it all, so that a bad row is found before any is printed. Returns the most endings that a case has."""
    most_endings = 0
    for url in _files_of_cases(location):
        for number, (table, cases) in enumerate(tables_in_parts(url)):
            if number == 0 and (remarks := how_it_was_read(table, cases)):
                say(f"{url}: {'; '.join(remarks)}")
            most_endings = max([most_endings, *(len(case.endings) for case in cases)])
    return most_endings


def write_choices(location: str, most_endings: int, model: "StoryModel", rule: str, output: TextIO) -> list[str]:
    """Returns what the reader of these choices should know."""
    # oneDNN would keep a kernel for each shape of batch, and with them gigabytes of a fragmented heap.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
    writer = csv.writer(output, lineterminator="\n")
    ties = 0
    parts = (cases for url in _files_of_cases(location) for _, cases in tables_in_parts(url))
    for number, cases in enumerate(parts):
        found = model.score_cases(cases)
        if number == 0:
            rule = resolve_rule(rule, found[0])
            writer.writerow(["id", "choice", *(f"score_{ending}" for ending in range(1, most_endings + 1))])
        for case, by_rule in zip(cases, found, strict=True):
            scores = scores_under(rule, case, by_rule)
            # A spreadsheet would run an id that looks like a formula.
            case_id = f"'{case.id}" if case.id.startswith(("=", "+", "-", "@")) else case.id
            ties += is_tie(case, scores)
            writer.writerow([case_id, choose(case, scores), *_rounded(scores), *[""] * (most_endings - len(scores))])
        output.flush()
    on_ties = f"{ties:,} of the choices were ties, broken at random with the text as the seed" if ties else ""
    return list(filter(None, [f"the scores are those of the rule {rule}", on_ties, model.note]))


def _rounded(scores: list[float]) -> list[str]:
    """To four decimals, unless that would make a tie."""
    rounded = [f"{score:.4f}" for score in scores]
    return rounded if len(set(map(float, rounded))) == len(set(scores)) else list(map(repr, scores))
