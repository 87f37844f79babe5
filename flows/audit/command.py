"""`storycloze audit`: tests whether a set can be solved by shortcuts, and finds its bad cases.

A set is a collection of cases, each a story with candidate endings. A shortcut is a way to beat chance without
understanding the story, such as choosing the longer ending.
"""

import gzip
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from common import files
from common.cases import Case, choose
from common.errors import InputError
from common.events import Log
from common.plurals import counted
from flows.audit.bad_cases import find_bad_cases
from flows.audit.doubtful import doubtful_cases
from flows.audit.features import SHORTCUTS
from flows.audit.rendering import write_page
from flows.audit.results import Audit, KeptCases, ShortcutResults
from flows.audit.search import SearchResult, Unsearched, search_files
from flows.audit.shortcuts import Shortcuts
from flows.audit.similarity import Similarity
from flows.audit.subset import without_rows
from flows.audit.words import giveaway_words
from flows.commands.entries import EntryOptions, as_table, score_entries
from flows.config.file_search import FileInfos, find_files
from flows.config.request import Request
from flows.config.sources import ANSWERS_SUFFIX
from flows.report.outcomes import Outcomes
from flows.report.standalone import PageInputs, require_replaceable
from flows.resolve.cases import CaseSource
from flows.resolve.run import ResolvedRun
from pipelines.predictions.records import Predictions
from pipelines.reading.formats import Content
from pipelines.stories.sets import CaseSet

_FORMATS = {
    ".csv": "CSV",
    ".tsv": "CSV",
    ".json": "JSON",
    ".jsonl": "JSON",
    ".parquet": "Parquet",
    ".xlsx": "a workbook",
}


class AuditOptions(NamedTuple):
    against: Sequence[str] = ()
    keep: str | None = None
    html: str | None = None


def audit(run: ResolvedRun, source: CaseSource, scoring: EntryOptions, options: AuditOptions, log: Log) -> Audit:
    """Audits a labelled set. Also writes the HTML page (`--html`) and the filtered set (`--keep`), if requested."""
    _check_output_files(options, source)
    case_set = source.read_labelled(log, allow_empty_endings=True)
    cases = case_set.cases
    answers = case_set.answers or []
    corpora = _files_to_search(options.against, case_set.url, log)
    entries = score_entries(run, case_set, scoring, swap=True, log=log)
    search = _search(cases, corpora, log)
    similarity = Similarity(cases)
    bad = find_bad_cases(cases, answers, similarity)
    similar = similarity.groups
    del similarity  # Frees its matrices before the shortcut classifiers allocate theirs.

    shortcuts = Shortcuts(cases, answers, similar)
    results = cross_validate(shortcuts, cases, answers)
    _, one_of_each_group = np.unique(results.groups, return_index=True)
    words = giveaway_words((cases[i], answers[i]) for i in sorted(one_of_each_group)) if results.found else []
    result = Audit(entries, results, words, bad, doubtful_cases(entries), search)
    if options.keep:
        log("Filtering the set.")
        names = _shortcuts_to_filter(results, answers)
        mask = shortcuts.filter(result.bad_indices(), names, [giveaway.word for giveaway in words])
        del shortcuts  # Frees its features, because auditing the kept cases builds new ones of a similar size.
        result = replace(result, kept=_audit_kept(case_set, mask, options.keep))
    if options.html:
        write_page(options.html, result, _page_inputs(run.request, source, scoring, options))
    # Write the --keep file last. It is never overwritten, so a copy left by an interrupted audit would block a rerun.
    if result.kept and result.kept.mask.any():
        _write_kept(source, case_set, result.kept)
    return result


def _page_inputs(request: Request, source: CaseSource, scoring: EntryOptions, options: AuditOptions) -> PageInputs:
    flags = [*(("--with", entry) for entry in scoring.given), *(("--against", path) for path in options.against)]
    if options.keep:
        flags.append(("--keep", files.name_of(options.keep)))
    arguments = [source.location, *chain(*flags), *source.options.as_arguments(), *scoring.as_arguments()]
    given = {"cases": source.urls, "answers": list(filter(None, [source.answers_url])), "entry": scoring.given}
    return PageInputs(request, arguments, given | {"against": options.against})


def _check_output_files(options: AuditOptions, source: CaseSource) -> None:
    if options.html:
        require_replaceable(options.html, "audit")
    if not options.keep:
        return
    if options.html and files.absolute(options.html) == files.absolute(options.keep):
        raise InputError("--keep and --html name the same file. Use a different file for each.")
    keep_format = _format_of(options.keep)
    set_format = _format_of(source.urls[0])
    if keep_format and set_format and keep_format != set_format:
        raise InputError(
            f"--keep writes {set_format}, the format of the set, but the name {options.keep} implies {keep_format}. "
            "Change the file extension."
        )
    targets = [options.keep]
    if source.answers_url:
        targets.append(_answers_file(options.keep))
    for target in targets:
        if files.exists(target):
            raise InputError(f"--keep would overwrite {target}. Name a new file.")


def _format_of(url: str) -> str | None:
    _, extension = posixpath.splitext(url.removesuffix(".gz"))
    return _FORMATS.get(extension.lower())


def _answers_file(cases_file: str) -> str:
    return posixpath.splitext(cases_file.removesuffix(".gz"))[0] + ANSWERS_SUFFIX


class _Corpora(NamedTuple):
    files: FileInfos
    # The artifact stores and model folders inside the --against locations. They are not searched.
    skipped_folders: list[str]


def _files_to_search(locations: Sequence[str], audited_file: str, log: Log) -> _Corpora:
    corpora = _Corpora({}, [])
    for location in locations:
        readmes: list[str] = []
        location_files = find_files(location, "Check --against.", readmes.append, "", corpora.skipped_folders.append)
        # `find_files` skips READMEs, but they are searched here, because a data set's card often quotes cases.
        location_files |= {url: files.info(url) for url in readmes}
        if files.absolute(location) != files.absolute(audited_file) and files.absolute(audited_file) in location_files:
            del location_files[files.absolute(audited_file)]
            log(f"{audited_file} is within {location}, and is not searched for its own cases.")
        corpora.files.update(location_files)
    return corpora


def _search(cases: list[Case], corpora: _Corpora, log: Log) -> SearchResult:
    if corpora.files:
        log(f"Searching {counted(len(corpora.files), 'files')} for the cases.")
    result = search_files(cases, {url: info["size"] or 0 for url, info in corpora.files.items()})
    skipped = [Unsearched(url, "it is a store or a model folder") for url in corpora.skipped_folders]
    return result._replace(unsearched=sorted([*result.unsearched, *skipped]))


def _shortcuts_to_filter(results: ShortcutResults, answers: list[int]) -> list[str]:
    """Returns the shortcuts to filter out, the most accurate first. Empty unless at least one is significant."""
    # If every right ending has the same position, as in TruthfulQA, dropping cases cannot remove the position shortcut.
    names = [name for name in results.best_first() if name != "position" or len(set(answers)) > 1]
    return names if set(names) & set(results.found) else []


def cross_validate(shortcuts: Shortcuts, cases: list[Case], answers: list[int]) -> ShortcutResults:
    """Returns the cross-validated results of every shortcut."""
    outcomes = Outcomes("shortcuts", cases, answers, list(SHORTCUTS))
    for name in SHORTCUTS:
        scores = shortcuts.scores(name)
        predictions = Predictions(list(map(choose, cases, scores)), "cross-validated", [*scores])
        outcomes.add(name, predictions.rule, as_table(predictions))
    return ShortcutResults(outcomes, shortcuts.groups.labels)


def _audit_kept(case_set: CaseSet, mask: np.ndarray, target: str) -> KeptCases:
    if not mask.any():
        return KeptCases(target, mask, None)
    cases = list(compress(case_set.cases, mask))
    answers = list(compress(case_set.answers or [], mask))
    shortcuts = Shortcuts(cases, answers, Similarity(cases).groups)
    return KeptCases(target, mask, cross_validate(shortcuts, cases, answers))


def _write_kept(source: CaseSource, case_set: CaseSet, kept: KeptCases) -> None:
    def subset(url: str, content: Content, rows: list[int]) -> bytes:
        row_numbers = np.array(rows)
        dropped_rows = set(row_numbers[~kept.mask].tolist())
        kept_rows = set(row_numbers[kept.mask].tolist())
        return without_rows(url, content, dropped_rows, kept_rows)

    cases = subset(case_set.url, Content.STORIES, case_set.rows)
    if kept.file.endswith(".gz"):
        cases = gzip.compress(cases)
    if source.answers_url:
        files.write_bytes(_answers_file(kept.file), subset(source.answers_url, Content.LABELS, case_set.answer_rows))
    files.write_bytes(kept.file, cases)
