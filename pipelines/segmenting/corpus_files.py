"""Opens a corpus's files and skips those that hold no data. Used by the `segment` stage and the `sentences` command.

A *slice* is a byte range of a file, or the whole file. A *member* is one decompressed file, possibly from an archive.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines.funnel import Funnel
from pipelines.reading.containers import Member, ReadOptions
from pipelines.reading.formats import is_auxiliary_file, is_code_or_metadata
from pipelines.reading.slices import Slice, opened
from pipelines.reading.truncation import check_not_truncated, with_closing_tag_check


@contextmanager
def data_members(part: Slice, options: ReadOptions, funnel: Funnel) -> Iterator[Iterator[Member]]:
    """Opens the slice and yields its data files, unpacking any archive. Skipped files are recorded in `funnel`."""
    is_whole_file = part.end - part.start == part.size
    if part.end == part.size and not is_whole_file:
        check_not_truncated(part.url, part.size, options)

    def only_data(members: Iterator[Member]) -> Iterator[Member]:
        for member in members:
            funnel.start_file(part.file_number, member.stream.name.removeprefix(part.url))
            if is_whole_file and _is_not_data(member, part.url):
                funnel.record_skipped(member.stream.name)
            else:
                yield with_closing_tag_check(member, options) if is_whole_file else member

    with opened(part, options) as members:
        yield only_data(members)


def _is_not_data(member: Member, url: str) -> bool:
    """Returns whether to skip the file.

    Documentation, such as a README, is skipped only inside an archive. Outside an archive it is read, because the
    user asked for that file.
    """
    if member.stream.name == url:
        return is_code_or_metadata(url, len(member.head))
    return is_auxiliary_file(member.stream.name.removeprefix(url), len(member.head))
