"""`storycloze sentences --out`: runs the text stages on any files, and exports the sentences as Parquet files."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from common import files
from common.errors import InputError
from common.events import Log
from common.job import DOCUMENTS
from common.tables import read_table, write_table
from flows.commands.output_folder import output_folder
from flows.commands.sentences import find_data_files, named_corpus
from flows.config.data_folder import NONE
from flows.config.filters import filters_of
from flows.config.request import Request
from flows.config.schema import field_key, rows_of
from flows.engine.untracked import run_untracked
from pipelines.preview import kind_of
from pipelines.settings import CorpusSettings

SPLITS = ("train", "heldout")
# `datasets` reads the list of splits from this file. pyarrow ignores the file, because its name starts with a period.
DATASET_CONFIG = ".huggingface.yaml"
# Marks an unfinished output folder. Its name looks like a shard's, so that pyarrow and `datasets` try to read it and
# fail, instead of loading partial data.
UNFINISHED_MARKER = "train-unfinished.parquet"


def write_clean_text(request: Request, locations: list[str], corpus: str | None, target: str, log: Log) -> int:
    """Writes the sentences of the files to the target folder, and returns the number of sentences."""
    if corpus:
        named_corpus(corpus, request.settings())
    with output_folder(target, UNFINISHED_MARKER) as output:
        links = output.parent / "input"
        corpora, root = _declare_corpora(request, locations, corpus, links, log)
        run = replace(request, stages=["sentences"], set=[*request.set, *corpora], store=str(output.parent / "store"))
        try:
            return _export(run_untracked(run)["sentences"], str(output))
        except InputError as error:
            raise InputError(re.sub(rf"{re.escape(str(links))}/[^/\s]+", lambda _: root, str(error))) from None


def _declare_corpora(
    request: Request, locations: list[str], corpus: str | None, links: Path, log: Log
) -> tuple[list[str], str]:
    """Returns the settings that declare the files as corpora, and the common parent folder of the local files.

    Local files are symlinked into one folder per corpus, such as `books`, so that a thousand files need only one stage.
    """
    rows = rows_of(request.settings(), "corpora")
    settings = {field_key("corpora", name, "path"): NONE for name in rows}
    corpora_by_filter = {name: list(declared.corpora) for name, declared in filters_of(request.settings()).items()}
    local: dict[str, str] = {}
    for number, (location, data_files) in enumerate(find_data_files(locations, log).items(), 1):
        kinds = {url: corpus or kind_of(url, info["size"] or 0) for url, info in data_files.items()}
        if files.is_local(location):
            local |= kinds
        else:
            read_as = next(iter(kinds.values()))
            row = rows[read_as] | {"path": location}
            for name, corpora in corpora_by_filter.items():
                if read_as in corpora:  # The URL becomes a corpus of its own, which must get the same filters.
                    corpora.append(f"url{number}")
                    settings[f"filters.{name}.corpora"] = ",".join(corpora)
            # Copy only the fields that differ from their defaults, because these settings override the user's --set.
            # The user can then still set a field such as `corpora.url1.encoding` when an error message asks for it.
            changed = [field for field, default in asdict(CorpusSettings()).items() if row[field] != default]
            settings |= {f"corpora.url{number}.{field}": row[field] for field in changed}
    root = os.path.commonpath([os.path.dirname(path) for path in local]) if local else ""
    for path, name in local.items():
        link = links / name / os.path.relpath(path, root)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
        settings[field_key("corpora", name, "path")] = str(links / name)
    return [f"{key}={value}" for key, value in settings.items()], root


def _export(artifact: str, target: str) -> int:
    documents = read_table(f"{artifact}/{DOCUMENTS}", ["doc_id", "file", "name", "kept"]).filter(pc.field("kept"))
    written = 0
    patterns = {}
    for split, name, table in _shards(artifact):
        # Find each sentence's document. Searching only this shard's documents is cheaper than searching all of them.
        shard_documents = documents.filter(pc.is_in(documents["doc_id"], table["doc_id"].unique()))
        document_of_sentence = shard_documents.take(
            pc.index_in(table["doc_id"], shard_documents["doc_id"].combine_chunks())
        )
        table = table.append_column("file", document_of_sentence["file"]).append_column(
            "document", document_of_sentence["name"]
        )
        table = table.append_column("split", pa.repeat(split, len(table)))
        write_table(f"{target}/{split}-{name}", [table], table.schema)
        written += len(table)
        patterns[split] = f"{split}-*.parquet"
    data_files = [{"split": split, "path": pattern} for split, pattern in patterns.items()]
    files.write_json(f"{target}/{DATASET_CONFIG}", {"configs": [{"config_name": "default", "data_files": data_files}]})
    return written


def _shards(artifact: str) -> Iterator[tuple[str, str, pa.Table]]:
    for split in SPLITS:
        for url in files.parquet_files(f"{artifact}/{split}"):
            yield split, files.name_of(url), read_table(url)
