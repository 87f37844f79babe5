"""Scores the entries of `compare` and `audit`: files of predictions, model folders, systems and runs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from common import files
from common.cases import ACC, HARNESS_RULES, NO_CHOICE, Case, choose, is_tie
from common.errors import InputError
from common.redaction import redact
from common.text import normalize_text, printable, story_key
from flows.config.request import Request
from flows.config.systems import systems_in
from flows.engine.find_artifact import folder_label, model_url
from flows.engine.find_system import system_config
from flows.engine.hub_system import HUB_PREFIX
from flows.report.outcomes import Outcomes
from flows.store.artifact import read_artifact
from flows.store.runs import is_run
from model.evaluation.cross_validation import CASES_FILE, fitted_places, read_cross_validation
from model.evaluation.registry import SystemConfig
from model.evaluation.results import METRICS_FILE, PREDICTIONS, PREDICTIONS_FILE, SetScores
from model.evaluation.rules import RULES, has_rule, scores_under
from model.pretrained.hub import hub_models
from pipelines.predictions.reading import read_predictions
from pipelines.predictions.records import Predictions
from pipelines.stories.sets import CaseSet

Log = Callable[[str], None]


class EntryOptions(NamedTuple):
    given: Sequence[str]
    # For each entry that has this rule. By default an entry has its own headline rule.
    rule: str | None = None
    # The number of the first ending, for a file that does not show it.
    choice_base: int | None = None
    trust_code: bool = False
    # The entries' names, if the user has chosen them.
    names: Sequence[str] = ()

    def as_arguments(self) -> list[str]:
        flags = {"--rule": self.rule, "--choice-base": self.choice_base}
        return [str(word) for flag in flags.items() if flag[1] is not None for word in flag]


class Scored(NamedTuple):
    predictions: Predictions
    supervised: bool | None = None
    contaminated: bool = False


class Entry(NamedTuple):
    name: str
    # As the user gave it.
    given: str
    # Called once every entry has been found sound, since a model may take long.
    score: Callable[[], Scored]


def score_entries(request: Request, found: CaseSet, options: EntryOptions, swap: bool, log: Log) -> Outcomes:
    """Returns each entry's predictions. With `swap`, a model also meets each case with another's story."""
    if options.choice_base not in (None, 0, 1):
        raise InputError(f"--choice-base must be 0 or 1, not {options.choice_base!r}.")
    for rule in (*RULES, *HARNESS_RULES):  # Other rules are known only once a model has scored.
        if options.rule and options.rule != rule and story_key([options.rule]) == story_key([rule]):
            raise InputError(f"No entry has the rule {options.rule!r}. Did you mean {rule}?")
    cases, answers, entries = found.cases, found.answers or [], []
    for text, chosen in zip_longest(options.given, options.names):
        if not text.startswith(HUB_PREFIX) and files.is_file(text):
            entries += _entries_of_file(text, chosen, cases, answers, options)
        else:
            name, config = _model_of(text, request.for_model(), options.trust_code, log)
            name = chosen or name
            entries.append(Entry(name, text, partial(_score, name, config, cases, options.rule, swap, log)))
    names = _distinct_names(entries)
    outcomes = Outcomes(_one_line(files.name_of(found.url)), cases, answers, names)
    for name, entry in zip(names, entries, strict=True):
        predictions, supervised, contaminated = entry.score()
        outcomes.add(name, _one_line(predictions.rule), as_table(predictions))
        if supervised is not None:
            outcomes.supervised[name] = supervised
        if contaminated:
            outcomes.contaminated.add(name)
        if remarks := [*predictions.remarks, *_remarks(predictions, cases, options.rule)]:
            outcomes.notes[name] = redact("; ".join(remarks))
            log(f"{name}: {outcomes.notes[name]}")
    if options.rule and not any(_is_rule(rule, options.rule) for rule in outcomes.headline.values()):
        raise InputError(f"No entry has the rule {options.rule!r}. A language model has pmi, sum, acc_norm and others.")
    return outcomes


def _is_rule(rule: str, wanted: str) -> bool:
    return rule == wanted or {rule, wanted} == {ACC, "sum"}


def _remarks(predictions: Predictions, cases: list[Case], wanted_rule: str | None) -> list[str]:
    remarks = []
    if wanted_rule and not _is_rule(predictions.rule, wanted_rule):
        remarks.append(f"it has no rule {wanted_rule}, so it keeps its own")
    if blanks := predictions.choices.count(NO_CHOICE):
        remarks.append(f"it gave no answer in {blanks:,} of {len(cases):,} cases, which count as wrong")
    if ties := sum(is_tie(case, row) for case, row in zip(cases, predictions.scores or [], strict=False) if row):
        remarks.append(f"{ties:,} of {len(cases):,} cases are ties, in which an ending's place earns nothing")
    return remarks


def _entries_of_file(
    url: str, name: str | None, cases: list[Case], answers: list[int], options: EntryOptions
) -> list[Entry]:
    stem, metrics = PurePosixPath(files.name_of(url).removesuffix(".gz")).stem, _metrics_beside(url)
    entries = []
    for system, predictions in read_predictions(url, cases, answers, options.rule or "", options.choice_base).items():
        known = metrics.get(system, {})
        scored = partial(Scored, predictions, known.get("supervised"), known.get("contaminated", False))
        entries.append(Entry(": ".join(filter(None, [name, system])) or stem, url, scored))
    return entries


def _metrics_beside(url: str) -> dict[str, dict[str, Any]]:
    """Returns a stage's metrics by system, if these are its own predictions and not another file of that name."""
    if files.name_of(url) == PREDICTIONS_FILE:
        with suppress(OSError, ValueError, TypeError, KeyError):
            metrics = files.read_json(url.removesuffix(PREDICTIONS_FILE) + METRICS_FILE)
            return {metric["system"]: metric for metric in metrics if isinstance(metric["supervised"], bool)}
    return {}


def _model_of(text: str, request: Request, trust_code: bool, log: Log) -> tuple[str, SystemConfig]:
    """Returns the entry's name and its model."""
    device, store = request.settings()["compute.device"], files.absolute(request.store)
    is_system = text.startswith(HUB_PREFIX) or text in systems_in(request.settings())
    if not text.startswith(HUB_PREFIX) and files.exists(text):
        folder = files.absolute(model_url(request, text, None, log))
        name = folder_label(folder)
    elif not is_system and is_run(store, text):
        name, folder = text, model_url(Request(store=request.store), None, text, log)
    elif not is_system and ("." in text or "/" in text):
        raise InputError(
            f"{text} does not exist. An entry is a file of predictions, a model folder, a system, a run or hf:NAME."
        )
    else:
        return text, system_config(request, text, None, trust_code, log)
    from model.evaluation.loading import folder_config  # It imports torch, which files of predictions are spared.

    return name, folder_config(folder, device, trust_code)


def _score(name: str, config: SystemConfig, cases: list[Case], wanted_rule: str | None, swap: bool, log: Log) -> Scored:
    from model.api import StoryModel
    from model.evaluation.evaluator import swap_contexts

    again = ", and again with other stories" if swap else ""
    log(f"Scoring {len(cases):,} cases with {name}{again}.")
    model = StoryModel.from_config(config)
    found = SetScores(model.score_cases(cases, wanted_rule or ""), [])
    remarks = list(filter(None, [model.note, *_origins(config)]))
    if swap:
        found = found._replace(with_another_story=model.score_cases(swap_contexts(cases), wanted_rule or ""))
    if config.system.supervised:
        remarks += _use_cross_validation(config, cases, found)
    rules = found.with_its_story[0]
    rule = wanted_rule if wanted_rule and has_rule(rules, wanted_rule) else next(iter(rules))
    scores, swapped_scores = (list(map(partial(scores_under, rule), cases, each)) for each in found)
    swapped = list(map(choose, cases, swapped_scores)) or None
    predictions = Predictions(list(map(choose, cases, scores)), rule, [*scores], swapped, tuple(remarks))
    return Scored(predictions, config.system.supervised, model.contaminated)


def _origins(config: SystemConfig) -> Iterator[str]:
    """Yields what a reader needs to know of where the model came from."""
    yield from (f"at commit {model.commit()[:12]}" for model in hub_models(config.settings) if not model.is_folder)
    if any(artifact.manifest.sample for artifact in filter(None, map(read_artifact, config.inputs.values()))):
        yield "its run had the bundled sample, whose models and accuracies mean nothing"


def _use_cross_validation(config: SystemConfig, cases: list[Case], found: SetScores) -> list[str]:
    """Replaces the scores of the cases that the system was fitted on, and returns a remark if there are any."""
    folder, fitted_on = config.inputs["fit"], config.system.fitted_on
    if not files.exists(f"{folder}/{CASES_FILE}"):
        return [f"it was fitted on the {fitted_on} set, and its folder does not record which cases those were"]
    places = fitted_places(folder, cases)
    for own, cross_validated in zip(found, read_cross_validation(folder), strict=True):
        for place in places if own else ():
            own[place] = cross_validated[places[place]]
    return [f"it was fitted on {len(places):,} of these cases, whose scores are cross-validated"] if places else []


def _one_line(text: str) -> str:
    return printable(normalize_text(text))


def _distinct_names(entries: list[Entry]) -> list[str]:
    """Entries that share a name go by their paths, and then by numbers."""
    shared = Counter(entry.name for entry in entries)
    names, seen = [], Counter[str]()
    for entry in entries:
        name = _one_line(redact(entry.given) if shared[entry.name] > 1 else entry.name)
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
