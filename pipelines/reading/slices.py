"""Divides input files into slices (byte ranges), and groups the slices into work items for Beam.

The division depends only on the files' content, not on their names or on the number of workers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import IO, NamedTuple

from common import files
from common.job import RawFile
from common.parallel import thread_map
from pipelines.file_names import sorted_by_digest
from pipelines.reading import limits
from pipelines.reading.bz2_blocks import bz2_slice
from pipelines.reading.compression import decompressor_for
from pipelines.reading.containers import (
    DEFAULT_OPTIONS,
    ExpansionLimit,
    Member,
    ReadOptions,
    corruption_reported,
    members,
)
from pipelines.reading.corpus_tables import has_numbered_rows
from pipelines.reading.encoding import Decoder
from pipelines.reading.streams import BZ2_STREAM, Stream, find_bz2_stream, plain_slice, until_cut

# The assumed ratio of text size to compressed size.
COMPRESSION_RATIO = 4


class Slice(NamedTuple):
    url: str
    size: int
    start: int
    end: int
    # Whether the file is a MediaWiki dump. If so, the slice can skip format detection, which would decompress the
    # start of the file.
    of_dump: bool = False
    # Whether a bz2 file is sliced at block boundaries, because it has too few streams to slice at stream boundaries.
    by_blocks: bool = False
    # The file's index in the order of `sorted_by_digest`.
    file_number: int = 0


def plan(inputs: list[RawFile], slice_bytes: int, options: ReadOptions = DEFAULT_OPTIONS) -> list[list[Slice]]:
    """Returns each work item's slices. Large files are split among work items, and small files are grouped."""
    items: list[list[Slice]] = []
    bytes_left_in_item = 0
    max_workers = files.max_readers(inputs[0]["url"])
    slices_by_file = thread_map(
        lambda file: _slices_of(file["url"], file["size"], slice_bytes, options), sorted_by_digest(inputs), max_workers
    )
    for file_number, parts in enumerate(slices_by_file):
        for part in parts:
            if bytes_left_in_item <= 0 or part.end - part.start < part.size:
                items.append([])
                bytes_left_in_item = slice_bytes // COMPRESSION_RATIO
            items[-1].append(part._replace(file_number=file_number))
            bytes_left_in_item -= part.end - part.start
    return items


def _slices_of(url: str, size: int, slice_bytes: int, options: ReadOptions) -> list[Slice]:
    if size > slice_bytes // COMPRESSION_RATIO:
        with corruption_reported(url), files.open_binary(url) as file:
            member = next(members(url, file, size, options), None) if file.seekable() else None
            if member and member.stream.name == url and (step := _slice_length(member, file, size, slice_bytes)):
                count = -(-size // step)  # Rounds up.
                cuts = [size * i // count for i in range(count + 1)]
                of_dump = member.layout == "mediawiki"
                by_blocks = _has_long_streams(file, size)
                return [Slice(url, size, start, end, of_dump, by_blocks) for start, end in pairwise(cuts)]
    return [Slice(url, size, 0, size)]


def _slice_length(member: Member, file: IO[bytes], size: int, slice_bytes: int) -> int | None:
    """Returns the length of a slice, or None for a file that must be read from its start."""
    if member.layout not in ("mediawiki", "wikiextractor", "wiki rows", "jsonl", "text"):
        return None
    if member.decoder.taken:  # The text is converted from UTF-16 or UTF-32, so file offsets do not match text offsets.
        return None
    if member.layout == "text" and member.stream.whole(limits.MAX_BOOK_BYTES) is not None:
        return None
    if member.layout == "jsonl" and has_numbered_rows(member.head):
        return None  # A document's sentences may be anywhere in the file.
    file.seek(0)
    raw = file.read(16)
    if BZ2_STREAM.match(raw):
        return slice_bytes // COMPRESSION_RATIO
    return None if decompressor_for(raw) else slice_bytes


def _has_long_streams(file: IO[bytes], size: int) -> bool:
    """Returns whether this is a bz2 file whose streams are too long to slice at stream boundaries.

    Looks for the start of a stream in the middle of the file. A multistream dump starts one every hundred pages.
    """
    file.seek(0)
    start = size // 3
    end = min(size * 2 // 3, start + 4 * limits.MEGABYTE)
    return bool(BZ2_STREAM.match(file.read(16))) and find_bz2_stream(file, start, end) is None


@contextmanager
def opened(part: Slice, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Iterator[Member]]:
    """Opens the slice and yields its members: every file if the slice is a whole archive, otherwise just one."""
    with corruption_reported(part.url), files.open_binary(part.url) as file:
        if part.end - part.start == part.size:
            yield members(part.url, file, part.size, options)
        elif part.of_dump:
            stream = _open_part(file, part, options)
            yield iter([Member("mediawiki", b"", stream, None, Decoder(options.encoding), options.allow_truncated)])
        else:
            start_of_file = next(members(part.url, file, part.size, options))
            yield iter([replace(start_of_file, stream=_open_part(file, part, options))])


def _open_part(file: IO[bytes], part: Slice, options: ReadOptions) -> Stream:
    def checked(chunks: Iterator[bytes]) -> Iterator[bytes]:
        limit = ExpansionLimit(part.url, part.end - part.start)
        return limit.checked(until_cut(chunks) if options.allow_truncated else chunks)

    file.seek(0)
    if BZ2_STREAM.match(file.read(16)):
        return bz2_slice(part.url, file, (part.start, part.end), part.by_blocks, checked)
    return plain_slice(part.url, file, part.start, part.end)
