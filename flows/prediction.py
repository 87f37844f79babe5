"""`storycloze predict`: a part of the file at a time, so that memory does not grow with it."""

import csv
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO

from flows.configuration.sources import find_files
from model.evaluation.results import choose
from pipelines.stories.cases import how_it_was_read, tables_in_parts

if TYPE_CHECKING:
    from model.api import StoryModel


def check_cases(location: str, say: Callable[[str], None]) -> int:
    """Reads it all, so that a bad row is found before any is printed. Returns the most endings that a case has."""
    most_endings = 0
    for url in find_files(location, "Check the path."):
        for number, (table, cases) in enumerate(tables_in_parts(url)):
            if number == 0 and (remarks := how_it_was_read(table)):
                say(f"{url}: {'; '.join(remarks)}")
            most_endings = max([most_endings, *(len(case.endings) for case in cases)])
    return most_endings


def write_choices(location: str, most_endings: int, model: "StoryModel", rule: str, output: TextIO) -> int:
    """Returns how many choices were ties."""
    # oneDNN would keep a kernel for each shape of batch, and with them gigabytes of a fragmented heap.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
    writer = csv.writer(output, lineterminator="\n")
    ties = 0
    parts = (cases for url in find_files(location, "Check the path.") for _, cases in tables_in_parts(url))
    for number, cases in enumerate(parts):
        scores = model.score_many([(case.context, case.endings) for case in cases], rule)
        if number == 0:
            writer.writerow(["id", "choice", *(f"score_{ending}" for ending in range(1, most_endings + 1))])
        for case, case_scores in zip(cases, scores, strict=True):
            # A spreadsheet would run an id that looks like a formula.
            case_id = f"'{case.id}" if case.id.startswith(("=", "+", "-", "@")) else case.id
            ties += case_scores.count(max(case_scores)) > 1
            padding = [""] * (most_endings - len(case_scores))
            writer.writerow([case_id, choose(case, case_scores), *(f"{score:.4f}" for score in case_scores), *padding])
        output.flush()
    return ties
