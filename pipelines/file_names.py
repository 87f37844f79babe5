"""Records the names of a corpus's files in `files.json` and `documents.parquet`. No cache key holds a name."""

import posixpath
import tempfile
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from common import files
from common.job import DOCUMENTS, FILE_NAMES, Job, RawFile

# Each file's name and SHA-256 digest, in the order of the digests.
FileNames = list[dict[str, str]]


def sorted_by_digest(found: list[RawFile]) -> list[RawFile]:
    """Returns the files in the order in which they are numbered."""
    return sorted(found, key=lambda file: file["digest"])


def file_names(found: list[RawFile]) -> FileNames:
    """Returns names relative to the files' common folder, and without a URL's query, which may be a credential."""
    found = sorted_by_digest(found)
    paths = [file["url"] if files.is_local(file["url"]) else file["url"].partition("?")[0] for file in found]
    folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    return [
        {"name": posixpath.relpath(path, folder).encode(errors="replace").decode(), "sha256": file["digest"]}
        for path, file in zip(paths, found, strict=True)
    ]


def names_by_corpus(pairs_job: Job) -> dict[str, FileNames]:
    """Returns each corpus's file names. A segment artifact may have none."""
    return {
        stage.removeprefix("segment-"): files.read_json(url) if files.exists(url := f"{folder}/{FILE_NAMES}") else []
        for stage, folder in sorted(pairs_job.inputs.items())
        if stage.startswith("segment-")
    }


def current_names(job: Job) -> FileNames | dict[str, FileNames]:
    """Returns what the `files.json` of a `segment` or `pairs` job would hold now."""
    return file_names(*job.data.values()) if job.data else names_by_corpus(job)


def rename_files(job: Job, earlier: str) -> None:
    """Copies `files.json` and `documents.parquet` from an artifact that read the same files under other names."""
    old, new = files.read_json(f"{earlier}/{FILE_NAMES}"), current_names(job)
    files.write_json(f"{job.output}/{FILE_NAMES}", new)
    if isinstance(new, list):
        return
    renamed: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for corpus, names in new.items():
        for before, now in zip(old[corpus], names, strict=False):
            renamed.setdefault((corpus, before["sha256"]), []).append((before["name"], now["name"]))

    def new_name(row: dict[str, str]) -> str:
        """Returns the file's new name, followed by the member's name if the file is an archive."""
        pairs = [
            pair for pair in renamed.get((row["source"], row["file_sha256"]), []) if row["file"].startswith(pair[0])
        ]
        before, now = max(pairs, key=lambda pair: len(pair[0]), default=("", ""))
        return row["file"] and now + row["file"].removeprefix(before)

    def with_new_names(table: pa.Table) -> pa.Table:
        column = pa.array(map(new_name, table.select(["source", "file", "file_sha256"]).to_pylist()), pa.string())
        return table.set_column(table.column_names.index("file"), "file", column)

    with files.open_binary(f"{earlier}/{DOCUMENTS}") as file:
        documents = pq.ParquetFile(file)
        groups = map(documents.read_row_group, range(documents.num_row_groups))
        write_documents_file(job, map(with_new_names, groups), documents.schema_arrow)


def write_documents_file(job: Job, row_groups: Iterable[pa.Table], schema: pa.Schema) -> None:
    """Writes `documents.parquet` by way of the local disk, since Wikipedia has seven million documents."""
    with tempfile.NamedTemporaryFile() as local:
        with pq.ParquetWriter(local.name, schema, compression="zstd", write_statistics=False) as writer:
            for group in row_groups:
                writer.write_table(group)
        files.copy(local.name, f"{job.output}/{DOCUMENTS}")
