"""Searches files of any kind and size for cases, and records whatever could not be searched."""

from collections.abc import Mapping
from typing import NamedTuple

from common.cases import Case
from flows.audit.file_text import FileText
from pipelines.overlap.finder import Overlap, case_finder, first_overlaps
from pipelines.reading.slices import Slice, opened


class Unsearched(NamedTuple):
    file: str
    # Why the file was not searched, or which part of it was skipped.
    reason: str


class SearchResult(NamedTuple):
    # The first occurrence of each case in each file.
    overlaps: list[Overlap]
    unsearched: list[Unsearched]
    # Whether any text at all was searched.
    has_searched: bool


def search_files(cases: list[Case], sizes: Mapping[str, int]) -> SearchResult:
    """Searches files, including the members of archives. `sizes` maps each file's URL to its size in bytes."""
    overlaps: list[Overlap] = []
    unsearched: list[Unsearched] = []
    has_searched = False
    finder = case_finder(cases if sizes else [])
    for url, size in sizes.items():
        with opened(Slice(url, size, 0, size)) as members:
            for member in members:
                text = FileText(member)
                overlaps += first_overlaps(finder, member.stream.name, text.passages())
                unsearched += [Unsearched(member.stream.name, reason) for reason in sorted(text.omissions)]
                has_searched |= text.has_text
    return SearchResult(sorted(overlaps), unsearched, has_searched)
