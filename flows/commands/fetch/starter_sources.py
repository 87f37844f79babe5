"""Lists the sources of `fetch starter`. Files are chosen by pattern, because a repository's layout may change."""

import re
from collections import defaultdict
from pathlib import PurePosixPath
from typing import NamedTuple

from rich.filesize import decimal

from common.tables import SPLITS
from flows.commands.fetch.hub_datasets import HubFile, Unavailable
from flows.commands.fetch.wikipedia import WIKIPEDIA_TERMS
from flows.config.sources import split_named_in
from pipelines.reading.formats import is_auxiliary_file, is_system_file

AUTHORS_FORM = "https://cs.rochester.edu/nlp/rocstories/"
_AUTHORS_TERMS = (
    f"no licence is stated. The authors give the data out through the form at {AUTHORS_FORM}, "
    "and ask you to cite Mostafazadeh et al. 2016"
)


class Source(NamedTuple):
    # The subfolder of the data folder.
    folder: str
    title: str
    # The Hugging Face repositories that have the data, in the order in which to try them.
    repositories: tuple[str, ...]
    is_third_party_copy: bool
    terms: str
    max_bytes: int
    # How else to get the data. `{data}` stands for the data folder.
    alternative: str
    # The repository's folder that holds the data, if the repository has other data too.
    subset: str = ""

    def describe(self, repository: str) -> str:
        publisher = "a third party's copy" if self.is_third_party_copy else "the official copy"
        return f"{self.title}, from the Hugging Face data set {repository} ({publisher})"


STARTER = (
    Source(
        folder="cloze",
        title="The Story Cloze Test of 2016",
        repositories=("MoE-UNC/story_cloze",),
        is_third_party_copy=True,
        terms=_AUTHORS_TERMS,
        max_bytes=10_000_000,
        alternative=f"Get the validation and test sets of 2016 from {AUTHORS_FORM}, and put them in {{data}}/cloze",
    ),
    Source(
        folder="rocstories",
        title="ROCStories",
        repositories=("wza/roc_stories", "mintujupally/ROCStories"),
        is_third_party_copy=True,
        terms=_AUTHORS_TERMS,
        max_bytes=60_000_000,
        alternative=f"Get the stories from {AUTHORS_FORM}, and put them in {{data}}/rocstories",
    ),
    Source(
        folder="books",
        title="Project Gutenberg books of the PG-19 test set",
        repositories=("emozilla/pg19-test",),
        is_third_party_copy=True,
        terms="the books are in the public domain in the United States. PG-19 (Rae et al. 2019) is under Apache-2.0",
        max_bytes=80_000_000,
        alternative="Put any books in {data}/books, such as those of https://www.gutenberg.org/. "
        "A run needs only one of Wikipedia and books",
    ),
    Source(
        folder="wikipedia",
        title="Simple English Wikipedia of 2023-11-01",
        repositories=("wikimedia/wikipedia",),
        subset="20231101.simple",
        is_third_party_copy=False,
        terms=WIKIPEDIA_TERMS,
        max_bytes=200_000_000,
        alternative="Run `storycloze fetch wikipedia --parts 1 --data {data}`. "
        "A run needs only one of Wikipedia and books",
    ),
)

# In order of preference, where a repository holds the same data in several formats.
FORMATS = ("parquet", "jsonl", "csv", "tsv", "json", "txt")
_SUFFIX = re.compile(rf"\.({'|'.join(FORMATS)})(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
# A format is skipped as metadata if its files total less than this fraction of the largest format's size, as with a
# small JSON file beside large Parquet files.
MIN_FORMAT_SHARE = 0.1


def choose_files(source: Source, listed: list[HubFile]) -> dict[str, HubFile]:
    """Returns the files to download, keyed by their local file names."""
    candidates = [file for file in listed if _is_data(file, source.subset)]
    if not candidates:
        raise Unavailable(f"the repository has no data files{f' in {source.subset}' if source.subset else ''}")
    if source.folder == "cloze":
        return dict(_choose_cloze_file(split, candidates, source.max_bytes) for split in SPLITS)
    return _choose_corpus_files(candidates, source.max_bytes)


def _is_data(file: HubFile, subset: str) -> bool:
    if not file.size or is_system_file(file.path) or is_auxiliary_file(file.path, file.size):
        return False
    return bool(_SUFFIX.search(file.path)) and (not subset or subset in PurePosixPath(file.path).parts)


def _suffix(file: HubFile) -> re.Match[str]:
    return next(_SUFFIX.finditer(file.path))


def _format_rank(file: HubFile) -> int:
    return FORMATS.index(_suffix(file)[1].lower())


def _choose_corpus_files(candidates: list[HubFile], max_bytes: int) -> dict[str, HubFile]:
    """Returns files of one format, up to `max_bytes` in total.

    Files are taken from all of the repository's splits, because a run makes its own held-out split.
    """
    by_format: defaultdict[int, list[HubFile]] = defaultdict(list)
    for file in candidates:
        by_format[_format_rank(file)].append(file)
    sizes = {rank: sum(file.size for file in group) for rank, group in by_format.items()}
    for rank in sorted(rank for rank, size in sizes.items() if size >= MIN_FORMAT_SHARE * max(sizes.values())):
        chosen = {}
        remaining = max_bytes
        for file in by_format[rank]:
            if file.size <= remaining:
                chosen[re.sub(r"[^\w.]+", "-", file.path).lstrip(".-")] = file
                remaining -= file.size
        if chosen:
            return chosen
    raise Unavailable(f"every data file in the repository is larger than {decimal(max_bytes)}")


def _choose_cloze_file(split: str, candidates: list[HubFile], max_bytes: int) -> tuple[str, HubFile]:
    """Returns a local file name that identifies the split, and the single file that holds the whole split."""
    usable = [
        file
        for file in candidates
        if _split_of(file) == split
        and file.size <= max_bytes // len(SPLITS)
        # The 2018 files are excluded, because the 2018 validation set shares stories with the 2016 test set.
        and not re.search(r"(?<![\da-f])2018(?![\da-f])", file.path)
        # One shard of several, such as `test-00000-of-00002`, is not the whole split.
        and not re.search(r"-of-(?!0*1\b)\d+", file.path)
    ]
    if not usable:
        raise Unavailable(
            f"judging by the file names, the repository has no single file with the complete {split} set of 2016"
        )
    best = min(usable, key=lambda file: ("train" in file.path.lower(), _format_rank(file)))
    return f"{split}{_suffix(best)[0].lower()}", best


def _split_of(file: HubFile) -> str | None:
    """Returns the split in the file's name. If the name has none, uses the innermost folder that names a split."""
    return next(filter(None, map(split_named_in, reversed(PurePosixPath(file.path).parts))), None)
