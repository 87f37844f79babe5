"""`storycloze inspect`: samples the records that a text stage kept, or lists examples of the text that it dropped."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from common import files
from common.errors import InputError
from common.events import Log
from common.job import DOCUMENTS
from common.migrations import upgrade_segment
from common.tables import SIZES_FILE
from flows.config.schema import rows_of
from flows.graph.stage import role_of
from flows.report.dropped import DroppedText, SourceFiles, read_dropped_text
from flows.resolve.run import ResolvedRun
from pipelines.segmenting.documents import document_name
from pipelines.segmenting.shards import Segment

TEXT_ROLES = ("segment", "pairs", "stories")
# Records are drawn from at most this many Parquet row groups, unless more are needed to fill the sample.
MAX_ROW_GROUPS = 64

Record = dict[str, Any]


def require_text_stage(stage: str) -> None:
    if role_of(stage) not in TEXT_ROLES or stage == "segment":
        raise InputError(
            f"Cannot inspect {stage}. Choose pairs, stories, or segment-NAME for a corpus, such as segment-books."
        )


def kept_records(run: ResolvedRun, stage: str, count: int, seed: int) -> list[Record]:
    """Returns random sentences of a `segment` stage, or random training pairs of the other text stages."""
    folder = run.folder(stage)
    source_files = SourceFiles(folder)
    if role_of(stage) == "segment":
        to_sentences = partial(_sentences_in, run.graph[stage].id.corpus, source_files)
        return _sample_rows(files.parquet_files(folder), to_sentences, count, Random(seed))
    pairs = _sample_rows(files.parquet_files(f"{folder}/train"), lambda group: group, count, Random(seed))
    documents = _documents_by_id(folder, [pair["doc_id"] for pair in pairs])
    return [
        {name: pair[name] for name in ("source", "context", "target")}
        | documents.get(pair["doc_id"], {"file": source_files.name(pair["source"]), "document": None})
        for pair in pairs
    ]


def _sample_rows(
    shards: list[str], to_rows: Callable[[pa.Table], pa.Table], count: int, random: Random
) -> list[Record]:
    """Returns up to `count` distinct rows. Only a few row groups are read, however large the corpus is."""
    tables: list[pa.Table] = []
    for group in _shuffled_row_groups(shards, random):
        tables.append(to_rows(group))
        if len(tables) >= min(count, MAX_ROW_GROUPS) and sum(map(len, tables)) >= count:
            break
    pool = pa.concat_tables(tables)
    return pool.take(random.sample(range(len(pool)), min(count, len(pool)))).to_pylist()


def _shuffled_row_groups(shards: list[str], random: Random) -> Iterator[pa.Table]:
    """Yields every row group in random order, reading the metadata of MAX_ROW_GROUPS shards at a time."""
    shards = random.sample(shards, len(shards))
    for start in range(0, len(shards), MAX_ROW_GROUPS):
        groups = []
        for url in shards[start : start + MAX_ROW_GROUPS]:
            with files.open_binary(url) as file:
                groups += [(url, index) for index in range(pq.read_metadata(file).num_row_groups)]
        random.shuffle(groups)
        for url, index in groups:
            with files.open_binary(url) as file:
                yield pq.ParquetFile(file).read_row_group(index, use_threads=False)


def _sentences_in(corpus: str, source_files: SourceFiles, segments: pa.Table) -> pa.Table:
    """Turns a table with a row for each document into a table with a row for each sentence."""
    rows = []
    for stored in segments.to_pylist():
        segment = Segment(**upgrade_segment(stored))
        file = source_files.name(corpus, segment.file_number, segment.member)
        origin = {"source": corpus, "file": file, "document": document_name(segment.name, segment.passages)}
        rows += [origin | {"text": sentence} for passage in segment.passages for sentence in passage]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(("source", "text", "file", "document"), pa.string())))


def _documents_by_id(folder: str, doc_ids: list[str]) -> dict[str, Record]:
    """Returns each document's file and name. Empty for the `stories` stage, which does not list its documents."""
    if not files.exists(f"{folder}/{DOCUMENTS}"):
        return {}
    wanted = pa.array(doc_ids, pa.string())
    rows = []
    # Read without threads: a pyarrow thread that still holds a Python file can abort the process at exit.
    with files.open_binary(f"{folder}/{DOCUMENTS}") as file:
        documents = pq.ParquetFile(file)
        for index in range(documents.num_row_groups):
            group = documents.read_row_group(index, ["doc_id", "file", "name", "kept"], use_threads=False)
            rows += group.filter(pc.and_(pc.is_in(group["doc_id"], wanted), group["kept"])).to_pylist()
    return {row["doc_id"]: {"file": row["file"], "document": row["name"]} for row in rows}


def dropped_examples(
    run: ResolvedRun, stage: str, reason: str | None, count: int, seed: int, log: Log
) -> list[DroppedText]:
    """Returns up to `count` examples for each source, unit and drop reason.

    For a `pairs` stage, the examples from its corpora's `segment` stages are included, and come first.
    """
    groups: defaultdict[tuple[str, str, str], list[DroppedText]] = defaultdict(list)
    for example in _stored_examples(run, stage, log):
        groups[example["source"], example["unit"], example["reason"]].append(example)
    if reason is not None:
        _require_known_reason(run, stage, reason, {group_reason for _, _, group_reason in groups})
    random = Random(seed)
    return [
        example
        for (_, _, group_reason), examples in groups.items()
        if reason in (None, group_reason)
        for example in random.sample(examples, min(count, len(examples)))
    ]


def _require_known_reason(run: ResolvedRun, stage: str, reason: str, reasons: set[str]) -> None:
    """Raises unless the stage dropped text for that reason, or the reason is the name of a filter that it applies."""
    is_filter = reason in rows_of(run.settings, "filters")
    if reason in reasons or (is_filter and role_of(stage) == "pairs"):
        return
    if is_filter:
        raise InputError(f"Filters do not run in {stage}. Their drops are listed by `storycloze inspect pairs`.")
    raise InputError(
        f"--reason {reason}: {stage} dropped nothing for that reason in this run. The reasons are: "
        f"{', '.join(sorted(reasons)) or 'none'}. To inspect another run, add --run NAME or --run latest."
    )


def _stored_examples(run: ResolvedRun, stage: str, log: Log) -> list[DroppedText]:
    folder = run.folder(stage)
    corpora = files.read_json(f"{folder}/{SIZES_FILE}")["train"] if role_of(stage) == "pairs" else {}
    segment_stages = [name for name in run.graph[stage].needs if run.graph[name].id.corpus in corpora]
    folders = run.folders(segment_stages) | {stage: folder}
    by_stage = {
        name: read_dropped_text(folders[name]) if name in folders else None for name in (*segment_stages, stage)
    }
    if missing := [name for name, examples in by_stage.items() if examples is None]:
        problem = (
            f"No examples of dropped text are stored for {', '.join(missing)}. To record them, repeat the run with "
            + " ".join(f"--force {name}" for name in missing)
        )
        if len(missing) == len(by_stage):
            raise InputError(problem)
        log(problem)
    return [example for examples in by_stage.values() for example in examples or []]
