"""Training stories, in any of ROCStories' layouts."""

import re
from itertools import pairwise

from common.errors import InputError
from pipelines.reading.tables import TableRow, read_rows
from pipelines.segmenting.splitters import load_splitter
from pipelines.stories.columns import STORY, by_content, by_header, require_columns

STORY_SENTENCES = len(STORY)
WANTED_COLUMNS = "columns named like sentence1 to sentence5, or story"


def read_stories(url: str) -> list[list[str]]:
    rows = read_rows(url)
    table = by_header(url, rows) or by_content(url, rows, STORY)
    if table and "story" in table.columns and STORY[0] not in table.columns:
        require_columns(table, ("story",), WANTED_COLUMNS)
        return [_sentences(*table.require(row, ("story",))) for row in table.rows]
    if table:
        require_columns(table, STORY, WANTED_COLUMNS)
        return [table.filled(row, "sentence", least=STORY_SENTENCES) for row in table.rows]
    if wide := next((row for row in rows if sum(map(bool, row.cells)) > 3), None):
        raise InputError(
            f"{url}, line {wide.number}: cannot tell which cells are the five sentences. "
            "Add a header of sentence1 to sentence5."
        )
    texts = [next(filter(None, reversed(row.cells))) for row in rows]  # A title or id may come first.
    if sum(len(re.findall(r"[.!?]\W? ", text)) for text in texts) >= 2 * len(texts):
        return list(map(_sentences, texts))
    return _in_fives(url, rows, texts)


def _sentences(story: str) -> list[str]:
    # A story has five sentences. Where its stops say so plainly, that settles the doubtful ones too.
    plainly = re.split(r"(?<=[.!?]) |(?<=[.!?][\"']) ", story)
    return plainly if len(plainly) == STORY_SENTENCES else load_splitter("fast")(story)


def _in_fives(url: str, rows: list[TableRow], texts: list[str]) -> list[list[str]]:
    """A sentence a line. Blank lines, if they part the stories, must agree."""
    gaps = [i for i, (before, row) in enumerate(pairwise(rows), 1) if row.number > before.number + 1]
    parted = len(rows) / 10 < len(gaps) < len(rows) / 2
    for end in [*(gaps if parted else []), len(rows)]:
        if end % STORY_SENTENCES:
            raise InputError(
                f"{url}, line {rows[end - 1].number}: the story that ends here does not have five sentences, "
                "one a line. Complete it or delete it."
            )
    return [texts[i : i + STORY_SENTENCES] for i in range(0, len(texts), STORY_SENTENCES)]
