"""`storycloze predict`: a part of the file at a time, so that memory does not grow with it."""

import csv
import os
from collections.abc import Callable
from typing import TextIO

from common.cases import choose, is_tie
from common.errors import InputError
from flows.config.file_search import find_files
from flows.config.request import Request
from flows.config.sources import without_answers_files
from flows.engine.find_artifact import model_url
from flows.engine.find_system import system_config
from model.api import StoryModel
from model.evaluation.rules import resolve_rule, scores_under
from pipelines.stories.cases import how_it_was_read, tables_in_parts


def load_model(
    request: Request,
    folder: str | None,
    system: str | None,
    run: str | None,
    trust_code: bool,
    log: Callable[[str], None],
) -> StoryModel:
    """Loads what `--model`, `--system` and `--run` choose."""
    if folder and system is not None:
        raise InputError("--model and --system each choose a model. Give only one.")
    if system is not None:
        return StoryModel.from_config(system_config(request, system, run, trust_code, log))
    return StoryModel(model_url(request, folder, run, log), request.settings()["compute.device"], trust_code=trust_code)


def _files_of_cases(location: str) -> list[str]:
    return list(without_answers_files(find_files(location, "Check the path.")))


def check_cases(location: str, log: Callable[[str], None]) -> int:
    """Reads it all, so that a bad row is found before any is printed. Returns the most endings that a case has."""
    most_endings = 0
    for url in _files_of_cases(location):
        for number, (table, cases) in enumerate(tables_in_parts(url)):
            if number == 0 and (remarks := how_it_was_read(table, cases)):
                log(f"{url}: {'; '.join(remarks)}")
            most_endings = max([most_endings, *(len(case.endings) for case in cases)])
    return most_endings


def write_choices(location: str, most_endings: int, model: StoryModel, rule: str, output: TextIO) -> list[str]:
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
    return list(filter(None, [f"scoring rule: {rule}", on_ties, model.note]))


def _rounded(scores: list[float]) -> list[str]:
    """Formats scores with four decimals, unless that would make a tie."""
    rounded = [f"{score:.4f}" for score in scores]
    return rounded if len(set(map(float, rounded))) == len(set(scores)) else list(map(repr, scores))
