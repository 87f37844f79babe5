"""The `pairs` stage: one Beam job fingerprints the documents, and a second writes the pairs of those kept."""

import zlib
from functools import partial

import numpy as np

from common import files
from common.errors import InputError
from common.job import Counts, Job
from common.tables import SIZES_FILE
from pipelines.beam.work import Receipt, WorkItem, add_counts, run_work
from pipelines.funnel import Funnel
from pipelines.pairs.chains import PairWriter, cut_chains
from pipelines.pairs.fingerprints import SKETCH_BINS, letters, read_fingerprints, without_leaks
from pipelines.pairs.verdicts import RECORD, Verdict, choose_heldout, find_duplicates, summarise
from pipelines.segmenting.shards import read_segments
from pipelines.settings import PairsSettings


def make_pairs(job: Job) -> Counts:
    settings = job.section("pairs", PairsSettings)
    items = [
        WorkItem(name.removesuffix(".parquet"), info["size"], f"{folder}/{name}")
        for stage, folder in sorted(job.inputs.items())
        if stage.startswith("segment-")
        for name, info in files.listing(folder).items()
        if name.endswith(".parquet")
    ]
    fingerprinted = run_work(job, "Fingerprint documents", partial(_fingerprint, job.work), items)
    judge(
        job.work,
        {item.name: counts["documents"] for item, counts in zip(items, fingerprinted, strict=True)},
        settings,
    )
    write = partial(_write_pairs, job.output, job.work, job.inputs["cloze"], settings)
    counts = add_counts(run_work(job, "Drop duplicates and leaks, write pairs", write, items))
    if not any(size["pairs"] for size in counts["sizes"]["train"].values()):
        dropped = {source: funnel["dropped"] for source, funnel in counts["sources"].items()}
        raise InputError(
            f"The corpus leaves no training pairs with pairs.min_words = {settings.min_words} and "
            f"pairs.max_words = {settings.max_words} (dropped: {dropped}). Widen those limits, or give more text."
        )
    files.write_json(f"{job.output}/{SIZES_FILE}", counts["sizes"])
    return counts


def _source(name: str) -> str:
    return name.partition("-")[0]


def _fingerprint(work: str, item: WorkItem) -> Receipt:
    documents = read_segments(item.payload)
    records, sketches = summarise((int(i, 16), letters("".join(map("".join, passages)))) for i, passages in documents)
    urls = [f"{work}/records/{item.name}", f"{work}/sketches/{item.name}"]
    for url, array in zip(urls, (records, sketches), strict=True):
        files.write_bytes(url, array.tobytes())
    return Receipt(urls, {"documents": len(records)})


def judge(work: str, documents: dict[str, int], settings: PairsSettings) -> None:
    """Turns each shard's records into a file of verdicts. This is all that the launcher holds of a corpus."""
    edges = np.cumsum([0, *documents.values()])
    spans = dict(zip(documents, map(slice, edges, edges[1:]), strict=True))
    records = np.empty(edges[-1], RECORD)
    for name, span in spans.items():
        records[span] = np.frombuffer(files.read_bytes(f"{work}/records/{name}"), RECORD)
    sketches = bytearray()
    for name in documents:
        sketches += files.read_bytes(f"{work}/sketches/{name}")
    verdicts = find_duplicates(records, np.frombuffer(sketches, "<u4").reshape(-1, SKETCH_BINS), settings.similarity)
    for source in sorted(set(map(_source, documents))):
        own = np.repeat([_source(name) == source for name in documents], list(documents.values()))
        kept = np.flatnonzero(own & (verdicts == Verdict.TRAIN))
        verdicts[kept[choose_heldout(records["id"][kept], settings.heldout, settings.seed)]] = Verdict.HELDOUT
    for name, span in spans.items():
        files.write_bytes(f"{work}/verdicts/{name}", verdicts[span].tobytes())


def _write_pairs(output: str, work: str, cloze: str, settings: PairsSettings, item: WorkItem) -> Receipt:
    funnel, source, known = Funnel(), _source(item.name), read_fingerprints(cloze)

    def is_target(sentence: str) -> bool:
        words = sentence.count(" ") + 1
        if not settings.min_words <= words <= settings.max_words:
            funnel.dropped["targets"]["too short" if words < settings.min_words else "too long"] += 1
            return False
        return True

    writers = {"train": PairWriter(source, is_target), "heldout": PairWriter(source, is_target)}
    verdicts = map(Verdict, files.read_bytes(f"{work}/verdicts/{item.name}"))
    for (doc_id, passages), verdict in zip(read_segments(item.payload), verdicts, strict=True):
        name, sentences = verdict.name.lower().replace("_", " "), sum(map(len, passages))
        if name not in writers:
            funnel.dropped["documents"][name] += 1
            funnel.dropped["sentences"][name] += sentences
            continue
        stretches = [stretch for passage in passages for stretch in without_leaks(passage, known)]
        funnel.dropped["sentences"]["cloze leak"] += sentences - sum(map(len, stretches))
        funnel.kept.update(documents=1, sentences=sum(map(len, stretches)))
        offsets = (zlib.crc32(f"{settings.seed} {doc_id} {i}".encode()) for i in range(len(stretches)))
        cuts = map(cut_chains, stretches, [settings.max_context + 1] * len(stretches), offsets)
        for number, chain in enumerate(chain for chains in cuts for chain in chains):
            writers[name].add(doc_id, number, chain)
    written = [
        url for split, writer in writers.items() for url in writer.write(f"{output}/{split}/{item.name}.parquet")
    ]
    sizes = {split: {source: writer.size()} for split, writer in writers.items()}
    return Receipt(written, {"sources": {source: funnel.counts()}, "sizes": sizes})
