"""The public Python interface to the commands.

If you only want to load a model folder, import `model.api` instead, because that module has fewer dependencies.

A system is anything that scores endings, such as a language model or a baseline. A case is a story with its candidate
endings, and a set is a collection of cases, such as the validation set. A scoring rule is one way to compute an
ending's score.

Every function accepts the run options of the command line as keyword arguments: `data`, `preset`, `config`, `store`,
`set` and `use`. The last two take lists, as in `set=["nli.precision=float32"]`.

A function that reads cases also accepts the case options: `id_column`, `story_columns`, `ending_columns`,
`answer_column` and `answers`. `answers` is a file, or it may be a list if the cases are a list of `Case`.
"""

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
    """Loads a system by name, as `storycloze predict --system` does.

    Args:
        name: The system's name, such as `entailment`, `bow` or `hf:NAME`.
        device: The device to run on, such as `cpu` or `cuda`. Defaults to the setting `compute.device`.
        run: The name or id of the run that built the system, or `latest`.
        trust_code: Whether to run Python code that is stored with the model.
        **options: The run options `data`, `preset`, `config`, `store`, `set` and `use`.

    Returns:
        The system, as a `StoryModel`.

    Example:
        >>> model = load_system("entailment")
        >>> model.choose("Tom bought a kite. The wind was strong.", ["The kite flew high.", "Tom ate the kite."])
        1
    """
    request = _request_from(options)
    if device:
        request = replace(request, set=[*request.set, f"compute.device={device}"])
    choice = ModelChoice(system=name, run=run, trust_code=trust_code)
    return choice.load(choice.resolve(request, _warn), _warn)


def export_system(name: str, folder: Path, *, run: str | None = None, **options: Any) -> None:
    """Writes a system to a self-contained folder, as `storycloze export` does.

    Args:
        name: The system's name.
        folder: The folder to write. `StoryModel(folder)` loads it.
        run: The name or id of the run that built the system, or `latest`.
        **options: The run options `data`, `preset`, `config`, `store`, `set` and `use`.

    Example:
        >>> export_system("bow", "exported/bow")
        >>> model = StoryModel("exported/bow")
    """
    export.export_system(_request_from(options), name, os.fspath(folder), run, _warn)


def read_cases(cases: Any, **options: Any) -> CaseList:
    """Reads a set of cases.

    Args:
        cases: A path, the name of a set, or a table: a list of dicts, a DataFrame, an Arrow table or a Hugging Face
            data set.
        **options: The run options, and the case options `id_column`, `story_columns`, `ending_columns`,
            `answer_column` and `answers`.

    Returns:
        A list of `Case`. Its `answers` attribute says which ending of each case is right, counted from 1, or is None
        if the cases are unlabelled. A slice of the list keeps its answers.

    Example:
        >>> cases = read_cases("cases.csv")
        >>> right_ending = cases[0].endings[cases.answers[0] - 1]
    """

    def resolve(request: Request, location: str) -> ResolvedRun:
        return resolve_run(request, None, Needs(cases=location), _warn)

    with _open_cases(cases, options, resolve) as (_, source):
        case_set = source.read(_warn)
    return CaseList(case_set.cases, case_set.answers)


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
    """Chooses an ending for each case, as `storycloze predict` does.

    Args:
        cases: Anything that `read_cases` accepts, or its result.
        system: A system's name, a model folder or a loaded `StoryModel`. Defaults to the run's main model.
        model: A model folder, as an alternative to `system`.
        run: The name or id of a run, or `latest`. Any system or set that is given by name comes from this run.
        rule: The scoring rule. The default is `pmi`, or the system's own default rule if the system has no `pmi`.
        trust_code: Whether to run Python code that is stored with the model.
        **options: The run options and the case options, as for `read_cases`.

    Returns:
        One dictionary per case, with its `id`, the `choice` (counted from 1), the endings' `scores` and the `rule`.

    Example:
        >>> predictions = predict("cases.csv", "entailment")
        >>> choices = [row["choice"] for row in predictions]
    """
    loaded = system if isinstance(system, StoryModel) else None
    name = None if loaded else _optional_path(system)
    folder = _optional_path(model)
    if name and not folder and files.exists(name):
        folder = name
        name = None
    choice = ModelChoice(folder, name, run, trust_code)

    def resolve(request: Request, location: str) -> ResolvedRun:
        if loaded:
            return resolve_run(request, run, Needs(cases=location), _warn)
        return choice.resolve(request, _warn, location)

    with _open_cases(cases, options, resolve) as (resolved, source):
        check_cases(source, _warn)
        choices = Choices(source, loaded or choice.load(resolved, _warn), rule)
        rows = PredictionList(
            {"id": case.id, "choice": choice, "scores": scores, "rule": choices.rule}
            for case, choice, scores in choices
        )
    for remark in choices.remarks()[1:]:  # The first remark names the scoring rule, which each row already has.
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
    """Tests whether systems differ in accuracy on the same cases, as `storycloze compare` does.

    Args:
        cases: Anything that `read_cases` accepts, or its result.
        entries: The systems to compare. Each is a system's name, a model folder, or a file or table of predictions.
            Pass a dictionary to give the entries your own names.
        answers: A file of answers, or a list of answers if `cases` is a list of `Case`.
        rule: The scoring rule. If it is omitted, or an entry does not support it, the entry uses its own default rule.
        choice_base: Whether predictions number the endings from 0 or from 1. Needed only if that cannot be inferred.
        html: A file to write the comparison to, as an HTML page.
        run: The name or id of a run, or `latest`. Any system or set that is given by name comes from this run.
        trust_code: Whether to run Python code that is stored with a model.
        **options: The run options and the case options, as for `read_cases`.

    Returns:
        The dictionary that `storycloze compare --json` prints. `systems` has each entry's accuracy and confidence
        interval, and `comparisons` has the differences and their p-values. A notebook displays it as tables.

    Example:
        >>> result = compare("cases.csv", {"mine": "predictions.csv", "baseline": "entailment"})
        >>> p_value = result["comparisons"][0]["p"]
    """
    with _as_locations(entries) as given:
        scoring = EntryOptions(given, rule, choice_base, trust_code, _chosen_names(entries), run)
        resolve = partial(resolve_for_entries, options=scoring, log=_warn)
        with _open_cases(cases, options | {"answers": answers}, resolve) as (resolved, source):
            outcomes = comparing.compare(resolved, source, scoring, _optional_path(html), _warn)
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
    """Checks a labelled set for shortcuts and bad cases, as `storycloze audit` does.

    A shortcut is a way to beat chance without understanding the story, such as choosing the longer ending. A case is
    bad if it is a duplicate, has a conflicting answer, has a repeated or empty ending, or occurs in `against`.

    Args:
        cases: Anything that `read_cases` accepts, or its result.
        entries: Systems or predictions, as for `compare` (`--with` on the command line). A label is reported as
            doubtful if all the entries confidently choose the same ending, and the label names a different one.
        against: Corpora or other sets in which to search for copies of the cases.
        keep: A new file to write the set to, without its bad cases and the cases that shortcuts solve.
        rule: The scoring rule. If it is omitted, or an entry does not support it, the entry uses its own default rule.
        choice_base: Whether predictions number the endings from 0 or from 1. Needed only if that cannot be inferred.
        html: A file to write the audit to, as an HTML page.
        run: The name or id of a run, or `latest`. Any system or set that is given by name comes from this run.
        trust_code: Whether to run Python code that is stored with a model.
        **options: The run options and the case options, as for `read_cases`.

    Returns:
        The dictionary that `storycloze audit --json` prints, with fields such as `shortcuts`, `duplicates`,
        `doubtful` and `overlaps`. A notebook displays it as findings and tables.

    Example:
        >>> result = audit("cases.csv", against="corpus/", html="audit.html")
        >>> significant = [shortcut["name"] for shortcut in result["shortcuts"] if shortcut["p"] < 0.05]
    """
    with _as_locations(entries) as given, _as_locations(against, "text") as texts:
        scoring = EntryOptions(given, rule, choice_base, trust_code, _chosen_names(entries), run)
        audit_options = auditing.AuditOptions(texts, _optional_path(keep), _optional_path(html))
        resolve = partial(resolve_for_entries, options=scoring, log=_warn)
        with _open_cases(cases, options, resolve) as (resolved, source):
            result = auditing.audit(resolved, source, scoring, audit_options, _warn)
    values = audit_report.as_json(result)
    for overlap in values["overlaps"]:
        overlap["file"] = without_memory_paths(overlap["file"])
    return Result(values, audit_report.verdict(result), audit_report.tables(result))


@contextmanager
def _open_cases(
    cases: Any, options: dict[str, Any], resolve: Callable[[Request, str], ResolvedRun]
) -> Iterator[tuple[ResolvedRun, CaseSource]]:
    """Yields the resolved run and the source of the cases. An in-memory table is readable only inside the block."""
    columns = {name: options.get(name) for name in CaseOptions._fields}
    request = _request_from(options, extra_options=CaseOptions._fields)
    columns |= {name: [columns[name]] for name in ("story_columns", "ending_columns") if type(columns[name]) is str}
    if isinstance(cases, list) and isinstance(columns["answers"], list):
        cases = _with_answers(cases, columns["answers"])
        columns["answers"] = None
    case_options = CaseOptions(**columns | {"answers": _optional_path(columns["answers"])})  # type: ignore[arg-type]
    parsed = cases if isinstance(cases, list) and cases and all(isinstance(case, Case) for case in cases) else None
    with as_location(_as_rows(parsed) if parsed else cases, "cases") as location:
        run = resolve(request, location)
        source = find_cases(run, location, case_options, _warn)
        if parsed and not case_options.answers:
            source = replace(source, declared=replace(source.declared, answers="1/2"))
        yield run, replace(source, parsed=parsed)


def _with_answers(cases: list[Any], answers: list[int]) -> CaseList:
    if len(cases) != len(answers) or not all(isinstance(case, Case) for case in cases):
        raise InputError(
            "A list of answers needs a list of cases from read_cases, of the same length. "
            "For other cases, pass the answers as a file."
        )
    return CaseList(cases, answers)


def _as_rows(cases: list[Case]) -> list[dict[str, Any]]:
    answers = getattr(cases, "answers", None) or [None] * len(cases)
    return [
        {"id": case.id, "context": case.context or ["..."], "endings": case.endings, "answer": answer}
        for case, answer in zip(map(Case.joined, cases), answers, strict=True)
    ]


@contextmanager
def _as_locations(given: Any, label: str = "entry") -> Iterator[list[str]]:
    """Yields a location for each path, name or table. `given` is one of those, or a list or dictionary of them."""
    if not isinstance(given, Mapping):
        is_list = isinstance(given, list | tuple) and not any(isinstance(each, dict | Case) for each in given)
        given = {f"{label} {number}": each for number, each in enumerate(given if is_list else [given], 1)}
    with ExitStack() as stack:
        yield [
            stack.enter_context(as_location(_as_rows(each) if isinstance(each, CaseList) else each, str(name)))
            for name, each in given.items()
        ]


def _chosen_names(entries: Any) -> list[str]:
    return list(map(str, entries)) if isinstance(entries, Mapping) else []


def _optional_path(path: Any) -> str | None:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path or a name, but got a value of the type {type(path).__name__}.")
    return None if path is None else os.fspath(path)


def _request_from(options: dict[str, Any], extra_options: Sequence[str] = ()) -> Request:
    if unknown := sorted(options.keys() - {*OPTIONS, *extra_options}):
        raise InputError(f"There is no option {unknown[0]!r}. Choose from {', '.join([*extra_options, *OPTIONS])}.")
    if any(isinstance(options.get(name), str | Mapping) for name in ("set", "use")):
        raise InputError('Pass `set` and `use` as lists, such as set=["nli.precision=float32"].')
    run_options = {name: value for name, value in options.items() if name in OPTIONS}
    paths = {name: os.fspath(value) for name, value in run_options.items() if isinstance(value, os.PathLike)}
    return Request(**run_options | paths)


def _warn(message: str) -> None:
    logging.getLogger("storycloze").warning(printable(redact(without_memory_paths(message))))
