"""The `stories` stage: turns ROCStories into context-target pairs, dropping duplicates and copies of held-out cases."""

import re
from itertools import pairwise

import numpy as np

from common import files
from common.errors import InputError
from common.events import note
from common.job import Counts, Job
from common.tables import SIZES_FILE
from pipelines.funnel import Funnel, what_was_written
from pipelines.pairs.chains import PairWriter
from pipelines.pairs.deduplication import choose_heldout
from pipelines.pairs.leaks import leak_finder
from pipelines.pairs.minhash import letters
from pipelines.reading.tables import TableRow, read_rows
from pipelines.segmenting.shards import document_id
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import StoriesSettings
from pipelines.stories.columns import STORY, detect_by_content, detect_by_header, require_columns

SOURCE = "stories"

STORY_SENTENCES = len(STORY)
EXPECTED_COLUMNS = "columns named like sentence1 to sentence5, or story"


def _read(job: Job) -> list[list[str]]:
    return [story for file in job.data["rocstories"] for story in read_stories(file["url"])]


def check(job: Job) -> None:
    _read(job)


def prepare_stories(job: Job) -> Counts:
    settings = job.section("stories", StoriesSettings)
    funnel = Funnel(SOURCE)
    finder = leak_finder(job.inputs["cloze"])
    kept: dict[str, list[str]] = {}
    for story in sorted(_read(job)):
        doc_id = document_id(letters("".join(story)).decode())
        if finder.leaks_in(story):
            funnel.dropped["stories"].add("cloze leak", " ".join(story))
        elif doc_id in kept:
            funnel.dropped["stories"].add("duplicate", " ".join(story))
        else:
            kept[doc_id] = story
    if not kept:
        raise InputError(
            f"Every story in {job.data['rocstories'][0]['url']} is also a cloze case. "
            "Point data.rocstories at the training stories."
        )
    # Sorting by id makes the output independent of how the stories are ordered and divided among files.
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
    funnel.end_document()
    funnel.examples.write(job.output)
    note(what_was_written(funnel.counts(), pairs=sum(writer.pairs for writer in writers.values())))
    return {"sources": {SOURCE: funnel.counts()}, "sizes": sizes}


def read_stories(url: str) -> list[list[str]]:
    rows = read_rows(url)
    table = detect_by_header(url, rows) or detect_by_content(url, rows, STORY)
    if table and "story" in table.columns and STORY[0] not in table.columns:
        require_columns(table, ("story",), EXPECTED_COLUMNS)
        return [_split_into_sentences(*table.require(row, ("story",))) for row in table.rows]
    if table:
        require_columns(table, STORY, EXPECTED_COLUMNS)
        return [table.filled(row, "sentence", least=STORY_SENTENCES) for row in table.rows]
    if wide := next((row for row in rows if sum(map(bool, row.cells)) > 3), None):
        raise InputError(
            f"{url}, line {wide.number}: cannot identify the columns of the five sentences. "
            "Add a header of sentence1 to sentence5."
        )
    texts = [next(filter(None, reversed(row.cells))) for row in rows]  # A title or id may come first.
    sentence_breaks = sum(len(re.findall(r"[.!?]\W? ", text)) for text in texts)
    if sentence_breaks >= 2 * len(texts):  # Each line is a whole story.
        return list(map(_split_into_sentences, texts))
    return _group_lines(url, rows, texts)


def _split_into_sentences(story: str) -> list[str]:
    # A story has five sentences. If splitting at every ".", "!" and "?" gives five, that split is right.
    simple_split = re.split(r"(?<=[.!?]) |(?<=[.!?][\"']) ", story)
    return simple_split if len(simple_split) == STORY_SENTENCES else load_splitter("fast")(story)


def _group_lines(url: str, rows: list[TableRow], texts: list[str]) -> list[list[str]]:
    """Groups every five lines into a story. If blank lines separate the stories, they must fall between groups."""
    gaps = [i for i, (before, row) in enumerate(pairwise(rows), 1) if row.number > before.number + 1]
    # Blank lines that separate stories come about every fifth line. If blank lines are far rarer, they are accidental.
    # If they are far more frequent, the file is double-spaced.
    has_separators = len(rows) / 10 < len(gaps) < len(rows) / 2
    story_ends = [*gaps, len(rows)] if has_separators else [len(rows)]
    for end in story_ends:
        if end % STORY_SENTENCES:
            raise InputError(
                f"{url}, line {rows[end - 1].number}: the story that ends here does not have five sentences, "
                "one per line. Complete the story or delete it."
            )
    return [texts[i : i + STORY_SENTENCES] for i in range(0, len(texts), STORY_SENTENCES)]
