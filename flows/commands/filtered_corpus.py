"""Applies the filters to the sentences that `storycloze sentences` prints."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from common.events import Log
from common.job import Config
from common.plurals import counted
from flows.config.filters import data_patterns, filter_sections, filters_of, user_functions
from flows.config.schema import Settings
from flows.engine.filters import check_filter_names
from flows.store.user_files import declared_files, user_files
from pipelines.filters.filter_set import FilterSet, apply_in_order
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.segmenting.documents import Corpus, Passages, Splitter


class LoadedFilters(ExitStack):
    """Holds the loaded filters until it is closed, and counts the sentences that they keep and drop."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        declared = filters_of(settings)
        check_filter_names(declared)
        functions = user_functions(declared)
        paths = user_files(functions) | declared_files(functions, data_patterns(declared))
        self._set = FilterSet.of(Config(settings=filter_sections(declared), user_files=paths))
        self._filters = {loaded.name: loaded for loaded in self.enter_context(self._set.loaded())}
        self._corpora: set[str] = set()
        self._kept = 0
        self._dropped: Counter[str] = Counter()

    def wrap(self, corpus: Corpus) -> Corpus:
        return _FilteredCorpus(**vars(corpus), filters=self) if self._filters else corpus

    def apply(self, corpus: str, passages: Passages) -> Passages:
        self._corpora.add(corpus)
        filters = [self._filters[name] for name in self._set.names_for(corpus)]
        kept = apply_in_order(filters, passages, self._count_drops)
        self._kept += sum(map(len, kept))
        return kept

    def _count_drops(self, name: str, before: Passages, after: Passages) -> None:
        self._dropped[name] += sum(map(len, before)) - sum(map(len, after))

    def report(self, log: Log) -> None:
        """Logs what each filter did, or raises if the filters left no text."""
        self._set.require_text(self._kept, self._dropped)
        if not self._corpora:  # The files had no documents.
            return
        not_applied = self._set.not_applied(self._corpora)
        for name, declared in self._set.declared.items():
            if name in not_applied:
                log(
                    f"The filter {name} was not applied, because it is for {' and '.join(declared.corpora)}, and the "
                    f"files were read as {' and '.join(sorted(self._corpora))}. To choose the corpus, use --corpus."
                )
            else:
                log(f"The filter {name} dropped {counted(self._dropped[name], 'sentences')}.")


@dataclass(frozen=True, kw_only=True)
class _FilteredCorpus(Corpus):
    filters: LoadedFilters

    def documents(self, member: Member, split: Splitter, funnel: Funnel) -> Iterator[tuple[str | None, Passages]]:
        for name, passages in super().documents(member, split, funnel):
            yield name, self.filters.apply(self.name, passages)
