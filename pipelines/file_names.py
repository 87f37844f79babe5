"""Records a corpus's file names in `files.json` and `documents.parquet`. File names are not part of any cache key."""

import posixpath
import tempfile
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from common import files
from common.job import DOCUMENTS, FILE_NAMES, Job, RawFile
from common.migrations import segment_lacks_file_names

# Each file's name and SHA-256 hash, sorted by hash.
FileNames = list[dict[str, str]]


def sorted_by_digest(raw_files: list[RawFile]) -> list[RawFile]:
    """Returns the files sorted by content hash. A file's index in this list is its file number."""
    return sorted(raw_files, key=lambda file: file["digest"])


def file_names(raw_files: list[RawFile]) -> FileNames:
    """Returns names relative to the files' common folder. URL queries are removed, since they may hold credentials."""
    raw_files = sorted_by_digest(raw_files)
    paths = [file["url"] if files.is_local(file["url"]) else file["url"].partition("?")[0] for file in raw_files]
    folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    return [
        {"name": posixpath.relpath(path, folder).encode(errors="replace").decode(), "sha256": file["digest"]}
        for path, file in zip(paths, raw_files, strict=True)
    ]


def names_by_corpus(pairs_job: Job) -> dict[str, FileNames]:
    """Returns each corpus's file names, or an empty list for a corpus whose file names were not recorded."""
    names: dict[str, FileNames] = {}
    for stage, folder in sorted(pairs_job.inputs.items()):
        if stage.startswith("segment-"):
            corpus = stage.removeprefix("segment-")
            names[corpus] = [] if segment_lacks_file_names(folder) else files.read_json(f"{folder}/{FILE_NAMES}")
    return names


def current_names(job: Job) -> FileNames | dict[str, FileNames]:
    """Returns the contents of `files.json` for a `segment` or `pairs` job, using the files' current names."""
    return file_names(*job.data.values()) if job.data else names_by_corpus(job)


def rename_files(job: Job, earlier: str) -> None:
    """Copies `files.json` and `documents.parquet` from the artifact folder `earlier`, with updated file names."""
    old = files.read_json(f"{earlier}/{FILE_NAMES}")
    new = current_names(job)
    files.write_json(f"{job.output}/{FILE_NAMES}", new)
    if isinstance(new, list):  # A segment artifact has no `documents.parquet`.
        return
    # Maps (corpus, file hash) to the (old name, new name) of each file with that content.
    renamed: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for corpus, names in new.items():
        for before, now in zip(old[corpus], names, strict=False):
            renamed.setdefault((corpus, before["sha256"]), []).append((before["name"], now["name"]))

    def new_name(row: dict[str, str]) -> str:
        """Returns the file's new name, followed by the member's name if the file is an archive."""
        if not row["file"]:
            return row["file"]
        candidates = renamed.get((row["source"], row["file_sha256"]), [])
        matching_renames = [pair for pair in candidates if row["file"].startswith(pair[0])]
        old_file_name, new_file_name = max(matching_renames, key=lambda pair: len(pair[0]), default=("", ""))
        return new_file_name + row["file"].removeprefix(old_file_name)

    def with_new_names(table: pa.Table) -> pa.Table:
        column = pa.array(map(new_name, table.select(["source", "file", "file_sha256"]).to_pylist()), pa.string())
        return table.set_column(table.column_names.index("file"), "file", column)

    with files.open_binary(f"{earlier}/{DOCUMENTS}") as file:
        documents = pq.ParquetFile(file)
        groups = map(documents.read_row_group, range(documents.num_row_groups))
        write_documents_file(job, map(with_new_names, groups), documents.schema_arrow)


def write_documents_file(job: Job, row_groups: Iterable[pa.Table], schema: pa.Schema) -> None:
    """Writes `documents.parquet` via a local file, to keep Wikipedia's seven million documents out of memory."""
    with tempfile.NamedTemporaryFile() as local:
        with pq.ParquetWriter(local.name, schema, compression="zstd", write_statistics=False) as writer:
            for group in row_groups:
                writer.write_table(group)
        files.copy(local.name, f"{job.output}/{DOCUMENTS}")
