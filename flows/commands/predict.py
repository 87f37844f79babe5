"""`storycloze predict`: scores cases in batches, so that memory use does not grow with the file's size."""

import csv
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from common import files
from common.cases import Case, choose, is_tie
from common.errors import InputError
from common.events import Log
from flows.config.request import Request
from flows.config.schema import section_of
from flows.config.systems import MAIN
from flows.resolve.cases import CaseSource
from flows.resolve.run import Needs, ResolvedRun, resolve_run
from flows.resolve.system import system_config, system_needs
from flows.store.artifact import read_artifact
from model.api import StoryModel
from model.evaluation.rules import resolve_rule, scores_under
from model.settings import ComputeSettings

# The columns of a submission for the 2018 Story Cloze test set.
SUBMISSION_COLUMNS = ("InputStoryid", "AnswerRightEnding")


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
        self.rule = rule

    def __iter__(self) -> Iterator[tuple[Case, int, list[float]]]:
        if self._model.is_supervised:
            # `fitted_indices` raises for an altered copy of a training case. Check this before anything is printed.
            for cases in self._source.batches():
                self._model.fitted_indices(cases)
        wanted = self.rule
        for cases in self._source.batches():
            for case, by_rule in zip(cases, self._model.score_cases(cases, wanted), strict=True):
                self.rule = resolve_rule(self.rule, by_rule)
                scores = scores_under(self.rule, case, by_rule)
                self._ties += is_tie(case, scores)
                yield case, choose(case, scores), scores

    def remarks(self) -> list[str]:
        tie_note = f"{self._ties:,} of the choices were ties, broken at random with the text as the seed"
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
        # The apostrophe keeps a spreadsheet from running an id such as `=1+1` as a formula.
        case_id = f"'{case.id}" if case.id.startswith(("=", "+", "-", "@")) else case.id
        padding = [""] * (max_endings - len(scores))
        cells = [] if as_submission else _rounded(scores) + padding
        writer.writerow([case_id, choice, *cells])
        output.flush()


def _rounded(scores: list[float]) -> list[str]:
    """Formats scores with four decimals, or at full precision if rounding would create a tie."""
    rounded = [f"{score:.4f}" for score in scores]
    return rounded if len(set(map(float, rounded))) == len(set(scores)) else list(map(repr, scores))
