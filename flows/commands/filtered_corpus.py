"""Applies the filters to the sentences that `storycloze sentences` prints."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from common.events import Log
from common.job import Config
from flows.config.filters import data_patterns, filter_sections, filters_of, user_functions
from flows.config.schema import Settings
from flows.engine.filters import check_filter_names
from flows.store.user_files import declared_files, user_files
from pipelines.filters.filter_set import FilterSet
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
        for name in self._set.names_for(corpus):
            kept = self._filters[name].apply(passages) if passages else []
            self._dropped[name] += sum(map(len, passages)) - sum(map(len, kept))
            passages = kept
        self._kept += sum(map(len, passages))
        return passages

    def report(self, log: Log) -> None:
        """Logs what each filter did, or raises if the filters left no text."""
        self._set.require_text(self._kept, self._dropped)
        for name, declared in self._set.declared.items():
            if name in self._dropped:
                log(f"The filter {name} dropped {self._dropped[name]:,} sentences.")
            elif self._corpora:
                log(
                    f"The filter {name} was not applied, because it is for {' and '.join(declared.corpora)}, and the "
                    f"files were read as {' and '.join(sorted(self._corpora))}. To choose the corpus, use --corpus."
                )


@dataclass(frozen=True, kw_only=True)
class _FilteredCorpus(Corpus):
    filters: LoadedFilters

    def documents(self, member: Member, split: Splitter, funnel: Funnel) -> Iterator[tuple[str | None, Passages]]:
        for name, passages in super().documents(member, split, funnel):
            yield name, self.filters.apply(self.name, passages)
