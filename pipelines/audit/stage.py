"""The `overlap-*` stages: which cases of each set occur in the text that a run trains on."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter

import pyarrow.parquet as pq

from common import files
from common.events import Progress, note
from common.job import DOCUMENTS, Counts, Job
from common.tables import TEXTS, read_cases, source_of
from pipelines.audit.overlap import Overlap, Text, case_finder, first_overlaps

OVERLAPS_FILE = "overlaps.json"


def search_training_text(job: Job) -> Counts:
    """Searches the training split of its input, which is `pairs` or `stories`."""
    (text,) = job.inputs.keys() & set(TEXTS)
    sets, folder = read_cases(job.inputs["cloze"]), job.inputs[text]
    finder, shards = case_finder(chain.from_iterable(sets.values())), files.parquet_files(f"{folder}/train")
    progress, found = Progress(len(shards), "shards"), dict[int, Overlap]()
    for shard in shards:
        overlaps = first_overlaps(finder, source_of(files.name_of(shard)), _documents_in(shard))
        found = {overlap.case: overlap for overlap in overlaps} | found
        progress.advance()
    named = _with_file_names(folder, sorted(found.values()))
    by_set = {}
    for name, (start, end) in zip(sets, pairwise(accumulate(map(len, sets.values()), initial=0)), strict=True):
        by_set[name] = [each._replace(case=each.case - start)._asdict() for each in named if start <= each.case < end]
        if by_set[name]:
            note(f"{len(by_set[name]):,} of the {end - start:,} cases of {name} occur in the {text}")
    files.write_json(f"{job.output}/{OVERLAPS_FILE}", by_set)
    return {"overlaps": {name: len(overlaps) for name, overlaps in by_set.items()}}


def read_overlaps(folders: Iterable[str], name: str) -> list[Overlap]:
    """Returns one place for each case of a set that any of these searches found."""
    found = (Overlap(**each) for folder in folders for each in files.read_json(f"{folder}/{OVERLAPS_FILE}")[name])
    return sorted({overlap.case: overlap for overlap in found}.values())


def _documents_in(shard: str) -> Iterator[list[Text]]:
    for doc_id, chains in groupby(_chains_in(shard), itemgetter(0)):
        yield [Text(doc_id, sentence) for _, sentences in chains for sentence in sentences]


def _chains_in(shard: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each chain's document and its sentences, all of which are in its last pair."""
    with files.open_binary(shard) as file:
        table = pq.ParquetFile(file)
        for group in map(table.read_row_group, range(table.num_row_groups)):
            chains = zip(group["doc_id"].to_pylist(), group["chain"].to_pylist(), strict=True)
            last_rows = {chain_id: row for row, chain_id in enumerate(chains)}
            for pair in group.take(list(last_rows.values())).to_pylist():
                yield pair["doc_id"], [*pair["context"], pair["target"]]


def _with_file_names(folder: str, overlaps: list[Overlap]) -> list[Overlap]:
    """Replaces each corpus and id by the file and the document's name, where the artifact lists those."""
    if not overlaps or not files.exists(url := f"{folder}/{DOCUMENTS}"):
        return overlaps
    wanted = [("doc_id", "in", {overlap.document for overlap in overlaps}), ("kept", "=", True)]
    with files.open_binary(url) as file:
        rows = pq.read_table(file, columns=["doc_id", "file", "name"], filters=wanted).to_pylist()
    places = {row["doc_id"]: {"file": row["file"] or "", "document": row["name"]} for row in rows}
    return [overlap._replace(**places.get(overlap.document, {})) for overlap in overlaps]
