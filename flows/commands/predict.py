"""`storycloze predict`: scores cases in batches, so that memory use does not grow with the file's size."""

import csv
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from common import files
from common.cases import Case, choose, is_tie
from common.errors import InputError
from common.events import Log
from common.plurals import counted
from common.text import printable
from flows.config.request import Request
from flows.config.schema import section_of
from flows.config.systems import MAIN
from flows.resolve.cases import CaseSource
from flows.resolve.run import Needs, ResolvedRun, resolve_run
from flows.resolve.system import system_config, system_needs
from flows.store.artifact import read_artifact
from model.api import StoryModel
from model.evaluation.explanation import WordContribution, round_keeping_total
from model.evaluation.rules import resolve_rule, scores_under
from model.settings import ComputeSettings

# The columns of a submission for the 2018 Story Cloze test set.
SUBMISSION_COLUMNS = ("InputStoryid", "AnswerRightEnding")
EXPLANATION_COLUMNS = ("id", "choice", "ending", "score", "position", "word", "contribution")
DECIMALS = 4

# A case, the number of the chosen ending, and the endings' scores.
Choice = tuple[Case, int, list[float]]


class ModelChoice(NamedTuple):
    """The model that `--model`, `--system` and `--run` select."""

    folder: str | None = None
    system: str | None = None
    run: str | None = None
    trust_code: bool = False

    def resolve(self, request: Request, log: Log, cases: str = "") -> ResolvedRun:
        """Returns the run that has this model, and also the cases if `cases` names a set."""
        if self.folder and (self.system is not None or self.run is not None):
            other = "--run" if self.system is None else "--system"
            raise InputError(f"--model and {other} each choose a model. Give only one.")
        systems = [] if self.folder else system_needs([MAIN if self.system is None else self.system])
        return resolve_run(request, self.run, Needs(systems=systems, cases=cases), log)

    def load(self, run: ResolvedRun, log: Log) -> StoryModel:
        if not self.folder:
            name = MAIN if self.system is None else self.system
            return StoryModel.from_config(system_config(run, name, self.trust_code, log))
        if (artifact := read_artifact(files.absolute(self.folder))) and artifact.manifest.sample:
            log("warning: this model was trained on the bundled sample, so its choices mean nothing.")
        device = section_of(run.request.settings(), "compute", ComputeSettings).device
        return StoryModel(self.folder, device, trust_code=self.trust_code)


class Choices:
    """Yields each case with its choice and scores. After iteration, `remarks` returns notes for the user."""

    def __init__(self, source: CaseSource, model: StoryModel, rule: str) -> None:
        self._source = source
        self._model = model
        self._ties = 0
        self._wanted_rule = rule
        self.rule = rule

    def __iter__(self) -> Iterator[Choice]:
        if self._model.is_supervised:
            # `fitted_indices` raises for an altered copy of a training case. Check this before anything is printed.
            for cases in self._source.batches():
                self._model.fitted_indices(cases)
        for cases in self._source.batches():
            yield from self._choose(cases)

    def explained(self) -> Iterator[tuple[Choice, list[list[WordContribution]]]]:
        """Yields each choice with the words' contributions to each ending's score."""
        for cases in self._source.batches():
            explanations = self._model.explain_cases(cases, self._wanted_rule)
            yield from zip(self._choose(cases), explanations, strict=True)

    def _choose(self, cases: list[Case]) -> Iterator[Choice]:
        for case, by_rule in zip(cases, self._model.score_cases(cases, self._wanted_rule), strict=True):
            self.rule = resolve_rule(self.rule, by_rule)
            scores = scores_under(self.rule, case, by_rule)
            self._ties += is_tie(case, scores)
            yield case, choose(case, scores), scores

    def remarks(self) -> list[str]:
        ties = counted(self._ties, "choices were ties", "choice was a tie")
        tie_note = f"{ties}, broken at random with the text as the seed"
        return list(filter(None, [f"scoring rule: {self.rule}", tie_note if self._ties else "", self._model.note]))


def check_cases(source: CaseSource, log: Log) -> int:
    """Validates every case before any output is printed, and returns the largest number of endings in a case."""
    return max(len(case.endings) for cases in source.batches(log) for case in cases)


def write_choices(choices: Choices, max_endings: int, as_submission: bool, output: TextIO) -> None:
    writer = csv.writer(output, lineterminator="\n")
    header = ["id", "choice", *(f"score_{ending}" for ending in range(1, max_endings + 1))]
    for number, (case, choice, scores) in enumerate(choices):
        if number == 0:  # Written after the first case is scored, so that an unknown rule fails before any output.
            writer.writerow(SUBMISSION_COLUMNS if as_submission else header)
        padding = [""] * (max_endings - len(scores))
        cells = [] if as_submission else _rounded(scores) + padding
        writer.writerow([_as_text(case.id), choice, *cells])
        output.flush()


def write_explanations(choices: Choices, output: TextIO) -> None:
    """Writes a CSV row for each word of each ending."""
    writer = csv.writer(output, lineterminator="\n")
    for number, ((case, choice, scores), endings) in enumerate(choices.explained()):
        if number == 0:  # Written after the first case, so that a system that cannot explain fails before any output.
            writer.writerow(EXPLANATION_COLUMNS)
        for ending, (score, words) in enumerate(zip(_rounded(scores), endings, strict=True), 1):
            contributions = round_keeping_total([word.contribution for word in words], DECIMALS)
            for position, ((word, _), contribution) in enumerate(zip(words, contributions, strict=True), 1):
                word_cells = [position, _as_text(printable(word)), f"{contribution:z.{DECIMALS}f}"]
                writer.writerow([_as_text(case.id), choice, ending, score, *word_cells])
        output.flush()


def _as_text(cell: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would run as a formula, such as `=1+1`."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def _rounded(scores: list[float]) -> list[str]:
    """Formats scores with DECIMALS decimals, or at full precision if rounding would create a tie."""
    rounded = [f"{score:.{DECIMALS}f}" for score in scores]
    return rounded if len(set(map(float, rounded))) == len(set(scores)) else list(map(repr, scores))
