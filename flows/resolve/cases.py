"""Finds the cases that a command is given, as a path or as a set's name, and the columns to read them by."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from common import files
from common.cases import Case
from common.errors import InputError
from common.tables import SPLITS
from flows.config.file_search import find_files
from flows.config.request import Request
from flows.config.schema import rows_of
from flows.config.sources import SAMPLE, answers_beside, without_answers_files
from flows.resolve.run import ResolvedRun
from pipelines.settings import SetSettings
from pipelines.stories.cases import how_it_was_read, tables_in_parts
from pipelines.stories.sets import CaseSet, read_case_set

Log = Callable[[str], None]


class CaseOptions(NamedTuple):
    """The columns of a file that are not detected, and a separate file of answers."""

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
    # The path or the set's name that was given, and the options beside it.
    location: str
    options: CaseOptions
    # A folder or a glob may give several files.
    urls: list[str]
    answers_url: str | None
    declared: SetSettings
    # The setting that says how its answers are numbered.
    numbering_key: str = "cloze.answers"
    # Cases that Python has given ready. Their file then supplies only the answers.
    parsed: list[Case] | None = None

    def read(self, log: Log, allow_empty_endings: bool = False) -> CaseSet:
        url, *others = self.urls
        if others:
            raise InputError(f"{self.location} has {len(self.urls)} files. Give one file of cases.")
        found = read_case_set(url, self.answers_url, self.declared, self.numbering_key, allow_empty_endings)
        if self.parsed:
            return found._replace(cases=self.parsed)
        if found.remarks:
            log(f"{url}: {'; '.join(found.remarks)}")
        return found

    def read_labelled(self, log: Log, allow_empty_endings: bool = False) -> CaseSet:
        if not (found := self.read(log, allow_empty_endings)).answers:
            raise InputError(
                f"{found.url} has no answers, so there is no accuracy. Name their column with --answer-column, or "
                "give them as --answers. `predict` gives choices alone."
            )
        return found

    def batches(self, log: Log = lambda message: None) -> Iterator[list[Case]]:
        """Yields the cases of files of any size, without their answers."""
        if self.parsed:
            yield self.parsed
            return
        for url in self.urls:
            for number, (table, cases) in enumerate(tables_in_parts(url, self.declared)):
                if number == 0 and (remarks := how_it_was_read(table, cases)):
                    log(f"{url}: {'; '.join(remarks)}")
                yield cases


def find_cases(run: ResolvedRun, location: str, options: CaseOptions, log: Log) -> CaseSource:
    """Returns the files, with the columns of the options, or else of the set that is declared with that file."""
    source = _declared_set(run, location, log) or _plain_files(run.request, location)
    if options.answers and not files.is_file(options.answers):
        raise InputError(f"--answers {options.answers} is no file. Check the path.")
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
    declared = SetSettings(answers=request.settings()["cloze.answers"])
    return CaseSource(location, CaseOptions(), urls, answers_beside(urls[0]), declared)


def _declared_set(run: ResolvedRun, location: str, log: Log) -> CaseSource | None:
    # A set that the command's own options declare comes before the run's sets.
    candidates = [ResolvedRun(run.request), run] if run.record and run.request.selects_artifacts else [run]
    for candidate in candidates:
        if found := candidate.set_files(location):
            name, urls = found
            sampled = " (the bundled sample)" if urls[0].startswith(SAMPLE) else ""
            log(f"Cases: the set {name}, from {urls[0]}{sampled}")
            row = rows_of(candidate.settings, "sets")[name]
            key = "cloze.answers" if row["answers"] == "auto" and name in SPLITS else f"sets.{name}.answers"
            declared = SetSettings(**row | {"answers": candidate.settings.get(key, "auto")})
            return CaseSource(location, CaseOptions(), urls[:1], next(iter(urls[1:]), None), declared, key)
    return None
