"""The `overlap-*` stages: search a run's training text for copies of the evaluation cases."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter
from typing import Any

import pyarrow.parquet as pq

from common import files
from common.cases import Case
from common.events import Progress, note
from common.job import DOCUMENTS, Counts, Job
from common.plurals import counted
from common.tables import OVERLAPS_FILE, TEXTS, read_cases, source_of
from pipelines.overlap.finder import Overlap, Text, case_finder, first_overlaps
from pipelines.pairs.leaks import FINGERPRINTS_FILE, fingerprint


def search_training_text(job: Job) -> Counts:
    """Searches the training split of the job's input, which is the output of the `pairs` or `stories` stage."""
    (text_stage,) = job.inputs.keys() & set(TEXTS)
    folder = job.inputs[text_stage]
    cloze = job.inputs["cloze"]
    sets = read_cases(cloze)
    by_set: dict[str, list[dict[str, Any]]] = {name: [] for name in sets}
    searched = {name: cases for name, cases in sets.items() if not were_held_out(cases, folder, cloze)}
    overlaps = find_in_text(list(chain.from_iterable(searched.values())), folder) if searched else []
    bounds = pairwise(accumulate(map(len, searched.values()), initial=0))
    for name, (start, end) in zip(searched, bounds, strict=True):
        set_overlaps = [overlap for overlap in overlaps if start <= overlap.case < end]
        by_set[name] = [overlap._replace(case=overlap.case - start)._asdict() for overlap in set_overlaps]
        if set_overlaps:
            note(f"found {len(set_overlaps):,} of the {counted(end - start, 'cases')} of {name} in the {text_stage}")
    files.write_json(f"{job.output}/{OVERLAPS_FILE}", by_set)
    return {"overlaps": {name: len(overlaps) for name, overlaps in by_set.items()}}


def were_held_out(cases: list[Case], text: str, cloze: str) -> bool:
    """Returns whether these cases were already removed from the training text.

    `text` is the output folder of the `pairs` or `stories` stage, and `cloze` is that of the `cloze` stage.
    """
    if not files.exists(manifest := f"{text}/manifest.json"):
        return False
    fingerprints = f"{cloze}/{FINGERPRINTS_FILE}"
    if files.read_json(manifest)["inputs"].get(f"cloze/{FINGERPRINTS_FILE}") != files.sha256(fingerprints):
        return False
    return set(map(fingerprint, cases)) <= set(files.read_bytes(fingerprints).decode().splitlines())


def find_in_text(cases: list[Case], text: str) -> list[Overlap]:
    """Returns one occurrence of each case that is in the training split of a `pairs` or `stories` artifact."""
    finder = case_finder(cases)
    shards = files.parquet_files(f"{text}/train")
    progress = Progress(len(shards), "shards")
    by_case: dict[int, Overlap] = {}
    for shard in shards:
        for overlap in first_overlaps(finder, source_of(files.name_of(shard)), _documents_in(shard)):
            by_case.setdefault(overlap.case, overlap)
        progress.advance()
    return _with_file_names(text, sorted(by_case.values()))


def read_overlaps(folders: Iterable[str], name: str) -> list[Overlap]:
    """Reads the overlaps of the set `name` from these `overlap-*` artifacts, and returns one overlap per case."""
    overlaps = (Overlap(**row) for folder in folders for row in files.read_json(f"{folder}/{OVERLAPS_FILE}")[name])
    return sorted({overlap.case: overlap for overlap in overlaps}.values())


def _documents_in(shard: str) -> Iterator[list[Text]]:
    for doc_id, chains in groupby(_chains_in(shard), itemgetter(0)):
        yield [Text(doc_id, sentence) for _, sentences in chains for sentence in sentences]


def _chains_in(shard: str) -> Iterator[tuple[str, list[str]]]:
    """Yields (document id, sentences) for each chain. A *chain* is a run of consecutive sentences.

    Only a chain's last row is read, because its context and target include the sentences of all earlier rows.
    """
    with files.open_binary(shard) as file:
        table = pq.ParquetFile(file)
        for group in map(table.read_row_group, range(table.num_row_groups)):
            chains = zip(group["doc_id"].to_pylist(), group["chain"].to_pylist(), strict=True)
            last_rows = {chain_id: row for row, chain_id in enumerate(chains)}
            for pair in group.take(list(last_rows.values())).to_pylist():
                yield pair["doc_id"], [*pair["context"], pair["target"]]


def _with_file_names(folder: str, overlaps: list[Overlap]) -> list[Overlap]:
    """Replaces each corpus name and document id with the file and document names, if the artifact records them."""
    if not overlaps or not files.exists(url := f"{folder}/{DOCUMENTS}"):
        return overlaps
    wanted = [("doc_id", "in", {overlap.document for overlap in overlaps}), ("kept", "=", True)]
    with files.open_binary(url) as file:
        rows = pq.read_table(file, columns=["doc_id", "file", "name"], filters=wanted).to_pylist()
    names = {row["doc_id"]: {"file": row["file"] or "", "document": row["name"]} for row in rows}
    return [overlap._replace(**names.get(overlap.document, {})) for overlap in overlaps]
