"""The `stories` stage: ROCStories as pairs, without repeats or evaluation leaks."""

import numpy as np

from common import files
from common.errors import InputError
from common.job import Counts, Job
from common.tables import SIZES_FILE
from pipelines.funnel import Funnel
from pipelines.pairs.chains import PairWriter
from pipelines.pairs.fingerprints import letters
from pipelines.pairs.leaks import leak_finder
from pipelines.pairs.verdicts import choose_heldout
from pipelines.segmenting.shards import document_id
from pipelines.settings import StoriesSettings
from pipelines.stories.readers import read_stories

SOURCE = "stories"


def _read(job: Job) -> list[list[str]]:
    return [story for file in job.data["rocstories"] for story in read_stories(file["url"])]


def check(job: Job) -> None:
    _read(job)


def prepare_stories(job: Job) -> Counts:
    settings, funnel = job.section("stories", StoriesSettings), Funnel()
    held_out_cases = leak_finder(job.inputs["cloze"])
    kept: dict[str, list[str]] = {}
    for story in sorted(_read(job)):
        doc_id = document_id(letters("".join(story)).decode())
        if held_out_cases.leaks_in(story):
            funnel.dropped["stories"]["cloze leak"] += 1
        elif doc_id in kept:
            funnel.dropped["stories"]["duplicate"] += 1
        else:
            kept[doc_id] = story
    if not kept:
        raise InputError(
            f"Every story in {job.data['rocstories'][0]['url']} is also a cloze case. "
            "Point data.rocstories at the training stories."
        )
    # In the order of their ids, stories give the same bytes from any files that hold them.
    ids = sorted(kept)
    heldout = set(choose_heldout(np.array([int(i, 16) for i in ids], np.uint64), settings.heldout, settings.seed))
    writers = {"train": PairWriter(SOURCE), "heldout": PairWriter(SOURCE)}
    for index, doc_id in enumerate(ids):
        writers["heldout" if index in heldout else "train"].add(doc_id, 0, kept[doc_id])
    for split, writer in writers.items():
        writer.write(f"{job.output}/{split}/{SOURCE}-00000.parquet")
    sizes = {split: {SOURCE: writer.size()} for split, writer in writers.items()}
    files.write_json(f"{job.output}/{SIZES_FILE}", sizes)
    funnel.kept["stories"] = len(kept)
    return {"sources": {SOURCE: funnel.counts()}, "sizes": sizes}
