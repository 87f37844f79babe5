"""Scores the entries of `compare` and `audit`. An entry is a file of predictions, a model folder, a system or a run.

A system is a named model or baseline. A scoring rule, such as `pmi`, turns a model's output into a score per ending.
The shuffled-context control scores each case again with the story of another case.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from common import files
from common.cases import ACC, HARNESS_RULES, NO_CHOICE, Case, choose, is_tie
from common.errors import InputError
from common.events import Log
from common.plurals import counted
from common.redaction import redact
from common.text import normalize_text, printable, story_key
from flows.commands.training_text import training_overlap
from flows.config.request import Request
from flows.config.schema import section_of
from flows.config.systems import MAIN, systems_in
from flows.report.outcomes import Outcomes
from flows.report.provenance import without_url
from flows.resolve.hub_system import HUB_PREFIX
from flows.resolve.run import Needs, ResolvedRun, resolve_run
from flows.resolve.system import system_config, system_needs
from flows.store.artifact import read_artifact
from flows.store.runs import is_run, read_run
from model.evaluation.registry import SystemConfig
from model.evaluation.results import METRICS_FILE, PREDICTIONS, PREDICTIONS_FILE
from model.evaluation.results import read_predictions as read_stage_predictions
from model.evaluation.rules import RULES, has_rule, scores_under
from model.pretrained.hub import hub_models
from model.settings import ComputeSettings
from pipelines.predictions.reading import read_prediction_file
from pipelines.predictions.records import Predictions
from pipelines.stories.sets import CaseSet


class EntryOptions(NamedTuple):
    # The entries as the user typed them.
    given: Sequence[str]
    # The scoring rule. If it is None, or an entry does not support it, the entry uses its own default rule.
    rule: str | None = None
    # Whether a file of predictions numbers the endings from 0 or from 1. Needed only if that cannot be inferred.
    choice_base: int | None = None
    trust_code: bool = False
    # The entries' names, if the user has chosen them.
    names: Sequence[str] = ()
    # The run in which to look up any system or set that is given by name.
    run: str | None = None

    def as_arguments(self) -> list[str]:
        flags = {"--rule": self.rule, "--choice-base": self.choice_base, "--run": self.run}
        return [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]


class Scored(NamedTuple):
    predictions: Predictions
    supervised: bool | None = None
    contaminated: bool = False
    # The indices of the cases that occur in the entry's training text.
    overlapping: Collection[int] = ()


class EntryKind(Enum):
    FILE = auto()
    FOLDER = auto()
    SYSTEM = auto()
    RUN = auto()


class Entry(NamedTuple):
    name: str
    # The argument as the user typed it.
    given: str
    # Called only after every entry has been validated, since scoring can be slow.
    score: Callable[[], Scored]
    # The system's description from the settings. Empty for other kinds of entry.
    about: str = ""


def resolve_for_entries(request: Request, cases: str, options: EntryOptions, log: Log) -> ResolvedRun:
    """Returns the run in which to look up the cases and the systems.

    If some entries are run names, the first of them is used. This does not apply if an option selects a run, or if
    another entry names a system that is declared in the settings.
    """
    kinds = {entry: _kind_of(entry, request) for entry in options.given}
    systems = system_needs(entry for entry, kind in kinds.items() if kind is EntryKind.SYSTEM)
    name = options.run
    if name is None and not systems and not request.selects_artifacts:
        name = next((entry for entry, kind in kinds.items() if kind is EntryKind.RUN), None)
    return resolve_run(request, name, Needs(systems=systems, cases=cases), log)


def score_entries(run: ResolvedRun, case_set: CaseSet, options: EntryOptions, swap: bool, log: Log) -> Outcomes:
    """Returns each entry's predictions. With `swap`, each model also runs the shuffled-context control."""
    if options.choice_base not in (None, 0, 1):
        raise InputError(f"--choice-base must be 0 or 1, not {options.choice_base!r}.")
    # Typos in the built-in rules are caught here. Any other rule can be checked only after a model has scored.
    for rule in (*RULES, *HARNESS_RULES):
        if options.rule and options.rule != rule and story_key([options.rule]) == story_key([rule]):
            raise InputError(f"No entry has the rule {options.rule!r}. Did you mean {rule}?")
    cases = case_set.cases
    answers = case_set.answers or []
    entries = []
    for argument, chosen_name in zip_longest(options.given, options.names):
        if _kind_of(argument, run.request) is EntryKind.FILE:
            entries += _entries_of_file(argument, chosen_name, cases, answers, options)
        else:
            name, config = _model_of(argument, run, options.trust_code, log)
            name = chosen_name or name
            score = partial(_score, name, config, cases, options.rule, swap, log)
            entries.append(Entry(name, argument, score, _description(argument, run.request)))
    names = _distinct_names(entries)
    outcomes = Outcomes(_one_line(files.name_of(case_set.url)), cases, answers, names)
    for name, entry in zip(names, entries, strict=True):
        predictions, supervised, contaminated, overlapping = entry.score()
        outcomes.overlapping[name] = set(overlapping)
        outcomes.about[name] = entry.about
        outcomes.add(name, _one_line(predictions.rule), as_table(predictions))
        if supervised is not None:
            outcomes.supervised[name] = supervised
        if contaminated:
            outcomes.contaminated.add(name)
        if remarks := [*predictions.remarks, *_remarks(predictions, cases, options.rule)]:
            outcomes.notes[name] = redact("; ".join(remarks))
            log(f"{name}: {outcomes.notes[name]}")
    if options.rule and not any(_is_same_rule(rule, options.rule) for rule in outcomes.headline.values()):
        raise InputError(f"No entry has the rule {options.rule!r}. A language model has pmi, sum, acc_norm and others.")
    return outcomes


def _description(entry: str, request: Request) -> str:
    system = systems_in(request.settings()).get(entry)
    return redact(system.declared.about) if system and _kind_of(entry, request) is EntryKind.SYSTEM else ""


def _is_same_rule(rule: str, wanted: str) -> bool:
    return rule == wanted or {rule, wanted} == {ACC, "sum"}


def _remarks(predictions: Predictions, cases: list[Case], wanted_rule: str | None) -> list[str]:
    remarks = []
    if wanted_rule and not _is_same_rule(predictions.rule, wanted_rule):
        remarks.append(f"this entry has no rule {wanted_rule}, so its own rule is used")
    if blanks := predictions.choices.count(NO_CHOICE):
        remarks.append(f"no answer in {blanks:,} of {counted(len(cases), 'cases')}, counted as wrong")
    if ties := sum(is_tie(case, row) for case, row in zip(cases, predictions.scores or [], strict=False) if row):
        remarks.append(f"{ties:,} of {counted(len(cases), 'cases')} tied; ties are broken at random")
    return remarks


def _entries_of_file(
    url: str, name: str | None, cases: list[Case], answers: list[int], options: EntryOptions
) -> list[Entry]:
    stem = PurePosixPath(files.name_of(url).removesuffix(".gz")).stem
    metrics = _read_stage_metrics(url)
    entries = []
    for system, predictions in read_prediction_file(
        url, cases, answers, options.rule or "", options.choice_base
    ).items():
        system_metrics = metrics.get(system, {})
        overlapping = _recorded_overlap(url, system, cases) if system_metrics else []
        scored = partial(
            Scored,
            predictions,
            system_metrics.get("supervised"),
            system_metrics.get("contaminated", False),
            overlapping,
        )
        entries.append(Entry(": ".join(filter(None, [name, system])) or stem, url, scored))
    return entries


def _read_stage_metrics(url: str) -> dict[str, dict[str, Any]]:
    """Returns each system's metrics if a stage wrote this file of predictions, and an empty dictionary otherwise."""
    if files.name_of(url) == PREDICTIONS_FILE:
        with suppress(OSError, ValueError, TypeError, KeyError):
            metrics = files.read_json(url.removesuffix(PREDICTIONS_FILE) + METRICS_FILE)
            return {metric["system"]: metric for metric in metrics if isinstance(metric["supervised"], bool)}
    return {}


def _recorded_overlap(url: str, system: str, cases: list[Case]) -> list[int]:
    """Returns the indices of the cases that a stage's predictions file marks as found in the training text."""
    rows = read_stage_predictions(url.removesuffix(f"/{PREDICTIONS_FILE}") if "/" in url else ".").to_pylist()
    ids_by_set: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        ids_by_set[row["split"]].add(row["id"])
    sets = [name for name, ids in ids_by_set.items() if ids >= {case.id for case in cases}]
    marked = {row["id"] for row in rows if row["in_training_text"] and row["system"] == system and row["split"] in sets}
    return [index for index, case in enumerate(cases) if case.id in marked]


def _kind_of(entry: str, request: Request) -> EntryKind:
    if entry.startswith(HUB_PREFIX):
        return EntryKind.SYSTEM
    if files.exists(entry):
        return EntryKind.FILE if files.is_file(entry) else EntryKind.FOLDER
    if entry in systems_in(request.settings()):
        return EntryKind.SYSTEM
    if is_run(files.absolute(request.store), entry):
        return EntryKind.RUN
    if "." in entry or "/" in entry:
        raise InputError(
            f"{entry} does not exist. An entry is a file of predictions, a model folder, a system, a run or hf:NAME."
        )
    return EntryKind.SYSTEM


def _model_of(entry: str, run: ResolvedRun, trust_code: bool, log: Log) -> tuple[str, SystemConfig]:
    """Returns the entry's name and its model."""
    from model.evaluation.loading import folder_config  # Imported late, because it loads torch.

    kind = _kind_of(entry, run.request)
    device = section_of(run.request.settings(), "compute", ComputeSettings).device
    if kind is EntryKind.FOLDER:
        folder = files.absolute(entry)
        return _folder_label(folder), folder_config(folder, device, trust_code)
    if kind is EntryKind.RUN:
        options = Request(store=run.request.store, set=[f"compute.device={device}"])
        return entry, system_config(resolve_run(options, entry, Needs(systems=[MAIN]), log), MAIN, trust_code, log)
    return entry, system_config(run, entry, trust_code, log)


def _folder_label(folder: str) -> str:
    """Returns a label for a model folder: its name, or "STAGE of RUN" for an artifact, whose name is only a hash."""
    artifact = read_artifact(folder)
    run = read_run(folder.rsplit("/", 2)[0], artifact.manifest.run) if artifact else None
    return f"{artifact.manifest.stage} of {run.label}" if artifact and run else files.name_of(folder)


def _score(name: str, config: SystemConfig, cases: list[Case], wanted_rule: str | None, swap: bool, log: Log) -> Scored:
    from model.api import StoryModel

    control_note = ", and running the shuffled-context control" if swap else ""
    log(f"Scoring {counted(len(cases), 'cases')} with {name}{control_note}.")
    model = StoryModel.from_config(config)
    scores_by_rule = model.score_cases(cases, wanted_rule or "")
    remarks = list(filter(None, [model.note, *_origin_notes(config)]))
    control = model.score_control(cases, wanted_rule or "") if swap else []
    overlap = training_overlap(config, cases, log)
    if not overlap.is_complete:
        remarks.append("the model's training text is not available, so the cases were not checked for overlap with it")
    rule = wanted_rule if wanted_rule and has_rule(scores_by_rule[0], wanted_rule) else next(iter(scores_by_rule[0]))
    scores = list(map(partial(scores_under, rule), cases, scores_by_rule))
    swapped = list(map(choose, cases, map(partial(scores_under, rule), cases, control))) or None
    predictions = Predictions(list(map(choose, cases, scores)), rule, [*scores], swapped, tuple(remarks))
    return Scored(predictions, config.system.supervised, model.contaminated, overlap.cases)


def _origin_notes(config: SystemConfig) -> Iterator[str]:
    """Yields notes on where the model came from."""
    yield from (f"at commit {model.commit()[:12]}" for model in hub_models(config.settings) if not model.is_folder)
    if any(artifact.manifest.sample for artifact in filter(None, map(read_artifact, config.inputs.values()))):
        yield "the model was trained on the bundled sample, so its accuracy means nothing"


def _one_line(text: str) -> str:
    return printable(normalize_text(text))


def _distinct_names(entries: list[Entry]) -> list[str]:
    """Returns a unique name for each entry.

    Entries with the same name are shown by the argument that the user typed, such as a path. If that repeats too, a
    number is added, as in `mine.csv (2)`.
    """
    name_counts = Counter(entry.name for entry in entries)
    names = []
    seen = Counter[str]()
    for entry in entries:
        name = _one_line(without_url(redact(entry.given)) if name_counts[entry.name] > 1 else entry.name)
        if _one_line(entry.name) not in name:
            name = f"{name}: {_one_line(entry.name)}"
        seen[name] += 1
        names.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return names


def as_table(predictions: Predictions) -> pa.Table:
    absent = [None] * len(predictions.choices)
    columns = {
        "choice": predictions.choices,
        "scores": predictions.scores or absent,
        "swapped_choice": predictions.swapped_choices or absent,
    }
    return pa.table(columns, pa.schema(map(PREDICTIONS.field, columns)))
