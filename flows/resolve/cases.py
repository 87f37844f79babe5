"""Finds the cases that a command is given, as a path or as a set's name, and the columns to read from them.

A case is a story with candidate endings. A set is a named file of cases that the settings declare, such as `test`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from common import files
from common.cases import Case
from common.errors import InputError
from common.events import Log
from common.tables import SPLITS
from flows.config.data_folder import SAMPLE
from flows.config.file_search import find_files
from flows.config.request import Request
from flows.config.schema import section_of, sets_of
from flows.config.sources import answers_beside, without_answers_files
from flows.resolve.run import ResolvedRun
from pipelines.settings import ClozeSettings, SetSettings
from pipelines.stories.cases import how_it_was_read, tables_in_parts
from pipelines.stories.sets import CaseSet, read_case_set


class CaseOptions(NamedTuple):
    """Column names, which are detected if not given, and `answers`, the path of a separate file of answers."""

    id_column: str | None = None
    story_columns: Sequence[str] | None = None
    ending_columns: Sequence[str] | None = None
    answer_column: str | None = None
    answers: str | None = None

    def as_arguments(self) -> list[str]:
        flags = [("--id-column", self.id_column), ("--answer-column", self.answer_column), ("--answers", self.answers)]
        flags += [("--story-column", name) for name in self.story_columns or ()]
        flags += [("--ending-column", name) for name in self.ending_columns or ()]
        return [word for flag, value in flags if value for word in (flag, value)]


@dataclass(frozen=True)
class CaseSource:
    # The path or set name that the user gave, and the accompanying options.
    location: str
    options: CaseOptions
    # A folder or a glob may give several files.
    urls: list[str]
    answers_url: str | None
    declared: SetSettings
    # The key of the setting that says whether the answers are 0-based or 1-based.
    numbering_key: str = "cloze.answers"
    # Cases that were passed from Python as objects. The file then supplies only the answers.
    parsed: list[Case] | None = None

    def read(self, log: Log, allow_empty_endings: bool = False) -> CaseSet:
        if len(self.urls) > 1:
            raise InputError(f"{self.location} has {len(self.urls)} files. Give one file of cases.")
        url = self.urls[0]
        case_set = read_case_set(url, self.answers_url, self.declared, self.numbering_key, allow_empty_endings)
        if self.parsed:
            return case_set._replace(cases=self.parsed)
        if case_set.remarks:
            log(f"{url}: {'; '.join(case_set.remarks)}")
        return case_set

    def read_labelled(self, log: Log, allow_empty_endings: bool = False) -> CaseSet:
        case_set = self.read(log, allow_empty_endings)
        if not case_set.answers:
            raise InputError(
                f"{case_set.url} has no answers, so accuracy cannot be computed. Name the answer column with "
                "--answer-column, or pass a file of answers with --answers. `predict` works without answers."
            )
        return case_set

    def batches(self, log: Log = lambda message: None) -> Iterator[list[Case]]:
        """Yields the cases in batches, without their answers, so that files of any size fit in memory."""
        if self.parsed:
            yield self.parsed
            return
        for url in self.urls:
            for number, (table, cases) in enumerate(tables_in_parts(url, self.declared)):
                if number == 0 and (remarks := how_it_was_read(table, cases)):
                    log(f"{url}: {'; '.join(remarks)}")
                yield cases


def find_cases(run: ResolvedRun, location: str, options: CaseOptions, log: Log) -> CaseSource:
    """Finds the files of a path or a set's name. Columns in `options` override those that the set declares."""
    source = _declared_set(run, location, log) or _plain_files(run.request, location)
    if options.answers and not files.is_file(options.answers):
        raise InputError(f"--answers {options.answers} is not a file. Check the path.")
    declared = replace(
        source.declared,
        id_column=options.id_column or source.declared.id_column,
        story_columns=tuple(options.story_columns or source.declared.story_columns),
        ending_columns=tuple(options.ending_columns or source.declared.ending_columns),
        answer_column=options.answer_column or source.declared.answer_column,
    )
    return replace(source, options=options, declared=declared, answers_url=options.answers or source.answers_url)


def _plain_files(request: Request, location: str) -> CaseSource:
    hint = "Give a file of cases, or the name of a set that the settings declare."
    urls = [location] if files.is_file(location) else list(without_answers_files(find_files(location, hint)))
    declared = SetSettings(answers=section_of(request.settings(), "cloze", ClozeSettings).answers)
    return CaseSource(location, CaseOptions(), urls, answers_beside(urls[0]), declared)


def _declared_set(run: ResolvedRun, location: str, log: Log) -> CaseSource | None:
    # Look first among the sets declared on the command line, and then among the recorded run's sets.
    candidates = [ResolvedRun(run.request), run] if run.record and run.request.selects_artifacts else [run]
    for candidate in candidates:
        if matched := candidate.set_files(location):
            name, urls = matched
            sampled = " (the bundled sample)" if urls[0].startswith(SAMPLE) else ""
            log(f"Cases: the set {name}, from {urls[0]}{sampled}")
            declared = sets_of(candidate.settings)[name]
            numbering_key = f"sets.{name}.answers"
            if declared.answers == "auto" and name in SPLITS:
                numbering_key = "cloze.answers"
                declared = replace(declared, answers=section_of(candidate.settings, "cloze", ClozeSettings).answers)
            answers_url = urls[1] if len(urls) > 1 else None
            return CaseSource(location, CaseOptions(), urls[:1], answers_url, declared, numbering_key)
    return None
