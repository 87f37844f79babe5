"""`storycloze compare`: any systems on the same cases, from their predictions, their folders or their names."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

import pyarrow as pa

from common import files
from common.errors import InputError
from common.job import Job
from common.tables import Case
from common.text import plain
from flows.configuration.request import Request
from flows.configuration.systems import systems_in
from flows.finding import system_job
from flows.lookup import model_url
from flows.report.outcomes import Outcomes
from model.evaluation.results import METRICS_FILE, PREDICTIONS, choose
from pipelines.predictions.reading import read_predictions
from pipelines.predictions.records import Predictions
from pipelines.stories.answers import answers_of
from pipelines.stories.cases import cases_of, cloze_table, how_it_was_read

Say = Callable[[str], None]


class Entry(NamedTuple):
    name: str
    # As the user gave it.
    given: str
    # Called once every entry has been found sound, since a model may take long.
    predict: Callable[[], Predictions]
    supervised: bool | None = None


class Compared(NamedTuple):
    outcomes: Outcomes
    # By system, what the reader should know.
    notes: dict[str, str]


def compare(
    request: Request, location: str, given: Sequence[str], say: Say, trust_code: bool, with_control: bool
) -> Compared:
    """`with_control` has each model also meet every case with another's story."""
    if not given:
        raise InputError("Give at least one entry: a file of predictions, a model folder or a system.")
    cases, answers = _labelled_cases(location, request, say)
    entries = []
    for text in given:
        if _is_file(text):
            entries += _entries_of_file(text, cases, answers)
        else:
            job = _job_of(text, request, trust_code, say)
            declared = job.settings["system"]
            predict = partial(_predictions_of_model, job, cases, with_control, say)
            entries.append(Entry(files.name_of(text.rstrip("/")), text, predict, declared.get("supervised", False)))
    names = _distinct_names(entries)
    outcomes, notes = Outcomes(plain(files.name_of(location)), cases, answers, names), {}
    for name, entry in zip(names, entries, strict=True):
        predictions = entry.predict()
        outcomes.add(name, "", _as_table(predictions))
        if entry.supervised is not None:
            outcomes.supervised[name] = entry.supervised
        if predictions.remarks:
            notes[name] = "; ".join(predictions.remarks)
            say(f"{name}: {notes[name]}")
    return Compared(outcomes, notes)


def _is_file(location: str) -> bool:
    return files.exists(location) and files.info(location)["type"] != "directory"


def _labelled_cases(location: str, request: Request, say: Say) -> tuple[list[Case], list[int]]:
    if not _is_file(location):
        raise InputError(f"{location} is no file. Give the file of cases first, and then the entries.")
    table = cloze_table(location)
    cases = cases_of(table)
    answers, remark = answers_of(table, cases, request.settings()["cloze.answers"])
    if not answers:
        raise InputError(f"{location} has no answers, so no accuracy can be compared. `predict` gives choices alone.")
    if remarks := list(filter(None, [*how_it_was_read(table), remark])):
        say(f"{location}: {'; '.join(remarks)}")
    return cases, answers


def _entries_of_file(url: str, cases: list[Case], answers: list[int]) -> list[Entry]:
    stem = PurePosixPath(files.name_of(url).removesuffix(".gz")).stem
    by_system, supervised = read_predictions(url, cases, answers), {}
    # Our own predictions have their metrics beside them.
    if "" not in by_system and files.exists(metrics := url.removesuffix(files.name_of(url)) + METRICS_FILE):
        supervised = {metric["system"]: metric["supervised"] for metric in files.read_json(metrics)}
    return [
        Entry(system or stem, url, partial(by_system.__getitem__, system), supervised.get(system))
        for system in by_system
    ]


def _job_of(text: str, request: Request, trust_code: bool, say: Say) -> Job:
    if files.exists(text):
        from model.evaluation.loading import folder_job  # It imports torch, which files of predictions are spared.

        url = files.absolute(model_url(request, text, None, say))
        return folder_job(url, request.settings()["compute.device"], trust_code)
    systems = systems_in(request.settings())
    if text not in systems and ("." in text or "/" in text):
        raise InputError(f"{text} does not exist. An entry is a file of predictions, a model folder or a system.")
    return system_job(request, text, None, trust_code, say)


def _predictions_of_model(job: Job, cases: list[Case], with_control: bool, say: Say) -> Predictions:
    from model.api import StoryModel
    from model.evaluation.judge import swap_contexts

    declared = job.settings["system"]
    again = ", and again with other stories" if with_control else ""
    say(f"Scoring {len(cases):,} cases with {declared['name']}{again}.")
    model = StoryModel.of_job(job)

    def scores_of(shown: list[Case]) -> list[list[float]]:
        return model.score_many([(case.context, case.endings) for case in shown])

    scores = scores_of(cases)
    swapped = list(map(choose, cases, scores_of(swap_contexts(cases)))) if with_control else None
    remarks = [model.note] if model.note else []
    if declared.get("supervised"):
        remarks.append(f"it was fitted on the {declared['fitted_on']} set, so on those cases its figure is too high")
    return Predictions(list(map(choose, cases, scores)), scores, swapped, tuple(remarks))


def _distinct_names(entries: list[Entry]) -> list[str]:
    """Entries that share a name go by their paths, and then by numbers."""
    shared = Counter(entry.name for entry in entries)
    names, seen = [], Counter[str]()
    for entry in entries:
        name = plain(files.redact(entry.given) if shared[entry.name] > 1 else entry.name)
        if entry.name not in name:
            name = f"{name}: {plain(entry.name)}"
        seen[name] += 1
        names.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return names


def _as_table(predictions: Predictions) -> pa.Table:
    absent = [None] * len(predictions.choices)
    columns = {
        "choice": predictions.choices,
        "scores": predictions.scores or absent,
        "swapped_choice": predictions.swapped_choices or absent,
    }
    return pa.table(columns, pa.schema(map(PREDICTIONS.field, columns)))
