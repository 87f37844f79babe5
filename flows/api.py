"""The public Python interface to the commands. `model.api` loads a folder, and needs less installed."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from common import files
from common.cases import Case
from common.errors import InputError
from common.redaction import redact
from common.text import printable
from flows.audit import command as auditing
from flows.audit import rendering as audit_report
from flows.commands import compare as comparing
from flows.commands import export
from flows.commands.entries import EntryOptions, resolve_for_entries
from flows.commands.predict import Choices, ModelChoice, check_cases
from flows.config.request import Request
from flows.report import comparison
from flows.report.notebook import CaseList, PredictionList, Result
from flows.resolve.cases import CaseOptions, CaseSource, find_cases
from flows.resolve.python_tables import as_location, without_memory_paths
from flows.resolve.run import Needs, ResolvedRun, resolve_run
from model.api import StoryModel
from model.evaluation.rules import HEADLINE_RULE

__all__ = ["audit", "compare", "export_system", "load_system", "predict", "read_cases"]

OPTIONS = ("data", "preset", "config", "set", "store", "use")
Path = str | os.PathLike[str]


def load_system(
    name: str, *, device: str | None = None, run: str | None = None, trust_code: bool = False, **options: Any
) -> StoryModel:
    """Loads a system by its name, as `storycloze predict --system` does."""
    request = _request(options)
    if device:
        request = replace(request, set=[*request.set, f"compute.device={device}"])
    choice = ModelChoice(system=name, run=run, trust_code=trust_code)
    return choice.load(choice.resolve(request, _warn), _warn)


def export_system(name: str, folder: Path, *, run: str | None = None, **options: Any) -> None:
    """Writes a system to a folder of its own, as `storycloze export` does."""
    export.export_system(_request(options), name, os.fspath(folder), run, _warn)


def read_cases(cases: Any, **options: Any) -> CaseList:
    """Returns a list of `Case`, which has their `answers`, from a path, a set's name or a table."""

    def resolve(request: Request, location: str) -> ResolvedRun:
        return resolve_run(request, None, Needs(cases=location), _warn)

    with _opened(cases, options, resolve) as (_, source):
        found = source.read(_warn)
    return CaseList(found.cases, found.answers)


def predict(
    cases: Any,
    system: Path | StoryModel | None = None,
    *,
    model: Path | None = None,
    run: str | None = None,
    rule: str = HEADLINE_RULE,
    trust_code: bool = False,
    **options: Any,
) -> PredictionList:
    """Returns each case's `id`, `choice`, `scores` and `rule`. The system is a name, a folder or a loaded model."""
    loaded = system if isinstance(system, StoryModel) else None
    name, folder = None if loaded else _path(system), _path(model)
    if name and not folder and files.exists(name):
        name, folder = None, name
    choice = ModelChoice(folder, name, run, trust_code)

    def resolve(request: Request, location: str) -> ResolvedRun:
        if loaded:
            return resolve_run(request, run, Needs(cases=location), _warn)
        return choice.resolve(request, _warn, location)

    with _opened(cases, options, resolve) as (resolved, source):
        check_cases(source, _warn)
        choices = Choices(source, loaded or choice.load(resolved, _warn), rule)
        rows = PredictionList(
            {"id": case.id, "choice": choice, "scores": scores, "rule": choices.rule}
            for case, choice, scores in choices
        )
    for remark in choices.remarks()[1:]:
        _warn(remark)
    return rows


def compare(
    cases: Any,
    entries: Sequence[Any] | Mapping[str, Any],
    *,
    answers: Path | list[int] | None = None,
    rule: str | None = None,
    choice_base: int | None = None,
    html: Path | None = None,
    run: str | None = None,
    trust_code: bool = False,
    **options: Any,
) -> Result:
    """Returns what `storycloze compare --json` prints."""
    with _located(entries) as given:
        scoring = EntryOptions(given, rule, choice_base, trust_code, _chosen_names(entries), run)
        resolve = partial(resolve_for_entries, options=scoring, log=_warn)
        with _opened(cases, options | {"answers": answers}, resolve) as (resolved, source):
            outcomes = comparing.compare(resolved, source, scoring, _path(html), _warn)
    return Result(comparison.as_json(outcomes), [], comparison.tables(outcomes))


def audit(
    cases: Any,
    entries: Sequence[Any] | Mapping[str, Any] = (),
    *,
    against: Sequence[Any] | Path = (),
    keep: Path | None = None,
    rule: str | None = None,
    choice_base: int | None = None,
    html: Path | None = None,
    run: str | None = None,
    trust_code: bool = False,
    **options: Any,
) -> Result:
    """Returns what `storycloze audit --json` prints. The entries are those of `--with`."""
    with _located(entries) as given, _located(against, "text") as texts:
        scoring = EntryOptions(given, rule, choice_base, trust_code, _chosen_names(entries), run)
        own = auditing.AuditOptions(texts, _path(keep), _path(html))
        with _opened(cases, options, partial(resolve_for_entries, options=scoring, log=_warn)) as (resolved, source):
            found = auditing.audit(resolved, source, scoring, own, _warn)
    values = audit_report.as_json(found)
    for overlap in values["overlaps"]:
        overlap["file"] = without_memory_paths(overlap["file"])
    return Result(values, audit_report.verdict(found), audit_report.tables(found))


@contextmanager
def _opened(
    cases: Any, options: dict[str, Any], resolve: Callable[[Request, str], ResolvedRun]
) -> Iterator[tuple[ResolvedRun, CaseSource]]:
    columns = {name: options.get(name) for name in CaseOptions._fields}
    request = _request(options, also=CaseOptions._fields)
    columns |= {name: [columns[name]] for name in ("story_columns", "ending_columns") if type(columns[name]) is str}
    if isinstance(cases, list) and isinstance(columns["answers"], list):
        cases, columns["answers"] = _with_answers(cases, columns["answers"]), None
    reading = CaseOptions(**columns | {"answers": _path(columns["answers"])})  # type: ignore[arg-type]
    parsed = cases if isinstance(cases, list) and cases and all(isinstance(case, Case) for case in cases) else None
    with as_location(_as_rows(parsed) if parsed else cases, "cases") as location:
        run = resolve(request, location)
        source = find_cases(run, location, reading, _warn)
        if parsed and not reading.answers:
            source = replace(source, declared=replace(source.declared, answers="1/2"))
        yield run, replace(source, parsed=parsed)


def _with_answers(cases: list[Any], answers: list[int]) -> CaseList:
    if len(cases) != len(answers) or not all(isinstance(case, Case) for case in cases):
        raise InputError("A list of answers needs a list of as many cases from read_cases. Or give their file.")
    return CaseList(cases, answers)


def _as_rows(cases: list[Case]) -> list[dict[str, Any]]:
    answers = getattr(cases, "answers", None) or [None] * len(cases)
    return [
        {"id": case.id, "context": case.context or ["..."], "endings": case.endings, "answer": answer}
        for case, answer in zip(map(Case.joined, cases), answers, strict=True)
    ]


@contextmanager
def _located(given: Any, what: str = "entry") -> Iterator[list[str]]:
    """Yields a location for each of a list or a dictionary of paths, names and tables, or for a single one."""
    if not isinstance(given, Mapping):
        is_list = isinstance(given, list | tuple) and not any(isinstance(each, dict | Case) for each in given)
        given = {f"{what} {number}": each for number, each in enumerate(given if is_list else [given], 1)}
    with ExitStack() as stack:
        yield [
            stack.enter_context(as_location(_as_rows(each) if isinstance(each, CaseList) else each, str(name)))
            for name, each in given.items()
        ]


def _chosen_names(entries: Any) -> list[str]:
    return list(map(str, entries)) if isinstance(entries, Mapping) else []


def _path(path: Any) -> str | None:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise InputError(f"Give a path or a name, not a value of the type {type(path).__name__}.")
    return None if path is None else os.fspath(path)


def _request(options: dict[str, Any], also: Sequence[str] = ()) -> Request:
    if unknown := sorted(options.keys() - {*OPTIONS, *also}):
        raise InputError(f"There is no option {unknown[0]!r}. Choose from {', '.join([*also, *OPTIONS])}.")
    if any(isinstance(options.get(name), str | Mapping) for name in ("set", "use")):
        raise InputError('Give `set` and `use` as lists, such as set=["nli.precision=float32"].')
    own = {name: value for name, value in options.items() if name in OPTIONS}
    return Request(**own | {name: os.fspath(value) for name, value in own.items() if isinstance(value, os.PathLike)})


def _warn(message: str) -> None:
    logging.getLogger("storycloze").warning(printable(redact(without_memory_paths(message))))
