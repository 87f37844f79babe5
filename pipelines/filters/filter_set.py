"""A run's filters. Document filters apply before sentence filters, and each group is sorted by name."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from common.errors import InputError
from common.job import Config, Job
from common.plurals import counted
from pipelines.filters.built_in import level_of
from pipelines.filters.filter import Filter, load_filter
from pipelines.filters.project import Project, path_options
from pipelines.segmenting.documents import Passages
from pipelines.settings import BeamSettings, FilterSettings


@dataclass(frozen=True)
class FilterSet:
    """Describes the filters without loading them, so that Beam can pickle it and send it to the workers."""

    declared: dict[str, FilterSettings]
    # For each filter, maps each option that names a file or folder to its absolute path where the run was started.
    path_options: dict[str, dict[str, str]]
    project: Project

    @classmethod
    def of(cls, config: Config) -> "FilterSet":
        rows = config.rows("filters", FilterSettings)
        order = sorted(rows, key=lambda name: (level_of(rows[name]) != "document", name))
        declared = {name: rows[name] for name in order}
        return cls(declared, {name: path_options(rows[name]) for name in order}, Project(config.user_files))

    @classmethod
    def for_workers(cls, job: Job) -> "FilterSet":
        """Returns the job's filters. Unless the runner is local, their files are first copied to the store."""
        filters = cls.of(job)
        return (
            replace(filters, project=filters.project.copied_to(f"{job.work}/filters")) if _is_remote(job) else filters
        )

    def names_for(self, corpus: str) -> list[str]:
        return [name for name, declared in self.declared.items() if not declared.corpora or corpus in declared.corpora]

    def not_applied(self, corpora: Collection[str]) -> list[str]:
        """Returns the names of the filters that are for none of the given corpora."""
        applied = {name for corpus in corpora for name in self.names_for(corpus)}
        return [name for name in self.declared if name not in applied]

    @contextmanager
    def loaded(self, corpus: str | None = None) -> Iterator[list[Filter]]:
        """Yields the filters of one corpus, or all the filters.

        The user's files are imported anew each time. So a filter that keeps state gives the same result however the
        shards are divided among workers.
        """
        names = self.names_for(corpus) if corpus else list(self.declared)
        with ExitStack() as stack:
            root = stack.enter_context(self.project.restored()) if names else ""
            yield [
                stack.enter_context(load_filter(name, self.declared[name], self.path_options[name], self.project, root))
                for name in names
            ]

    def require_text(self, kept_sentences: int, dropped_sentences: dict[str, int]) -> None:
        """Raises if the filters left no text. `dropped_sentences` counts the drops by reason."""
        drops = [
            f"{name} dropped {counted(dropped_sentences[name], 'sentences')}"
            for name in self.declared
            if dropped_sentences.get(name)
        ]
        if drops and not kept_sentences:
            raise InputError(
                f"The filters leave no text: {', and '.join(drops)}. A filter's function must return true for the "
                "text to keep. Correct the filter, or set filters.NAME.enabled=false."
            )


def apply_in_order(
    filters: list[Filter], passages: Passages, record: Callable[[str, Passages, Passages], None]
) -> Passages:
    """Returns what the filters keep of a document. `record` gets each filter's name, input and output."""
    for text_filter in filters:
        if not passages:
            break
        kept = text_filter.apply(passages)
        record(text_filter.name, passages, kept)
        passages = kept
    return passages


def check(job: Job) -> None:
    """Loads every filter, which rejects a missing function or wrong options before any stage runs."""
    with FilterSet.of(job).loaded() as filters:
        if _is_remote(job):
            for loaded in filters:
                loaded.reject_undeclared_files()


def _is_remote(job: Job) -> bool:
    return job.section("beam", BeamSettings).runner != "DirectRunner"
