"""Detects which columns of a table hold sentences, endings, ids and answers.

A column's *role* says what the column holds, such as "id", "answer", "sentence 1" or "ending 2".
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile

from common.errors import InputError
from pipelines.reading.formats import SAMPLE_ROWS
from pipelines.reading.tables import TableRow
from pipelines.stories.layouts import CODAH, SetLayout, layout_of

CONTEXT = tuple(f"sentence {n}" for n in range(1, 5))
STORY = (*CONTEXT, "sentence 5")
CLOZE = (*CONTEXT, "ending 1", "ending 2")
# The number of rows that are examined to detect the columns of a table with no header.
_DETECTION_ROWS = 1000

# Maps header patterns to roles. A header cell is first lowercased and reduced to its letters and digits. The pattern's
# group captures the column's number. If two columns have the same role, the pattern that is listed first wins.
_NAMES = {
    r"(?:input)?(?:sentences?|sent|context|story|query|s)(\d{1,3})": "sentence",
    r"(?:question)?choices?(?:text)?(\d{1,3}|[a-j])(?:text)?": "ending",
    r"(?:question)?choices(?=.*label)(?:label)?(\d{1,3})(?:label)?": "key",
    r"(?:(?:randomfifth)?sentencequiz|quiz|endings?|end|options?|answer|sol|hyp)(\d{1,3})": "ending",
    r"(?:candidates?|candidateanswers)(\d{1,3})": "ending",
    r"(?:ending|option|answer)([a-j])": "ending",
    r"([a-e])": "ending",
    r"mc1targetschoices(\d{1,3})": "choice",
    r"mc1targetslabels(\d{1,3})": "truth",
    r"incorrectanswers(\d{1,3})": "incorrect",
    r"choices": "endings",
    r"endings|options|candidates|candidateanswers": "endings",
    r"passage|article": "passage",
    r"query": "context",
    r"context|ctx|premise|prompt|goal|input": "context",
    r"story|text": "story",
    r"question": "question",
    r"(?:answer)?rightending|gold(?:label)?|label|target|(?:answer|correct)(?:key|index|idx|answer|ending)?": "answer",
    r"(?:input)?storyid": "id",
    r"(?:input|case|example|question|q|u)?id": "id",
    r"ind|idx": "id",
}


@dataclass(frozen=True)
class Table:
    """The rows of a file, and the role of each recognised column."""

    url: str
    rows: list[TableRow]
    # Maps each role to its column index. Numbered roles count from 1.
    columns: dict[str, int]
    header: list[str]
    layout: SetLayout = field(default_factory=SetLayout)
    # True for `storycloze audit`, which reports empty endings. Every other command rejects them.
    allows_empty_endings: bool = False

    def cell(self, row: TableRow, role: str) -> str:
        index = self.columns.get(role, len(row.cells))
        return row.cells[index] if index < len(row.cells) else ""

    @cached_property
    def numbered(self) -> dict[str, tuple[str, ...]]:
        """Maps each kind of numbered column to its roles, such as "ending" to ("ending 1", "ending 2").

        The kind `text` is for the story columns that the user specified. A `key` column holds the label by which the
        answers refer to an ending, as in ARC. `choice` and `incorrect` columns hold TruthfulQA's options.
        """
        return {
            kind: tuple(takewhile(self.columns.__contains__, (f"{kind} {number}" for number in count(1))))
            for kind in ("sentence", "text", "ending", "key", "choice", "incorrect")
        }

    def filled(self, row: TableRow, kind: str, least: int, allow_empty: bool = False) -> list[str]:
        """Returns a row's cells of one kind, such as "ending", up to the last non-empty cell.

        `least` is the minimum number of cells. Raises if any returned cell would be empty, unless `allow_empty` is set.
        """
        roles = self.numbered[kind]
        last = max((number for number, role in enumerate(roles, 1) if self.cell(row, role)), default=0)
        wanted = tuple(f"{kind} {number}" for number in range(1, max(last, least) + 1))
        self.require(row, () if allow_empty else wanted)
        return [self.cell(row, role) for role in wanted]

    def require(self, row: TableRow, roles: tuple[str, ...]) -> list[str]:
        if self.header and any(row.cells[len(self.header) :]):
            raise self.error_at(
                row, "the row has more cells than the header. Put quotes around text that contains the separator"
            )
        if missing := [role for role in roles if not self.cell(row, role)]:
            raise self.error_at(row, f"there is no {missing[0]}. Complete the row or delete it")
        return [self.cell(row, role) for role in roles]

    def unread_columns(self, ignored_roles: Collection[str] = ()) -> list[str]:
        """Returns the names of the columns that have no role, or only a role in `ignored_roles`."""
        read = {base_name(self.header[index]) for role, index in self.columns.items() if role not in ignored_roles}
        return [name for name in dict.fromkeys(map(base_name, self.header)) if name and name not in read]

    def error_at(self, row: TableRow, problem: str) -> InputError:
        return InputError(f"{self.url}, line {row.number}: {problem}.")


def normalised_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell[:60].lower())


def _match_header_cell(cell: str, layout: SetLayout) -> tuple[int, str, int | None] | None:
    """Returns (rank, role, number) for a header cell, or None. For example, `option_b` is "ending" number 2.

    The rank is the index of the matching pattern in `_NAMES`, or -1 if `layout` gives the role.
    """
    name = normalised_name(cell)
    if role := layout.columns.get(name):
        return -1, role, None
    for rank, (pattern, role) in enumerate(_NAMES.items()):
        if match := re.fullmatch(pattern, name):
            if not match.lastindex:
                return rank, role, None
            return rank, role, int(match[1]) if match[1].isdigit() else ord(match[1]) - ord("a") + 1
    return None


def _is_header(row: TableRow, layout: SetLayout) -> bool:
    roles = [match[1] for cell in row.cells if (match := _match_header_cell(cell, layout))]
    return "story" in roles or len(roles) >= 3 or (len(roles) == 2 and "endings" in roles)


def base_name(cell: str) -> str:
    """Returns the column's name without an index. A list-valued field is read as columns such as `endings[0]`."""
    return cell.partition("[")[0]


def detect_by_header(url: str, rows: list[TableRow], named: Collection[str] = ()) -> Table | None:
    """Returns the table below the first header row, or None. `named` lists the columns that the user named."""
    for index, header in enumerate(rows[:SAMPLE_ROWS]):
        layout = layout_of(set(map(normalised_name, header.cells)))
        if _is_header(header, layout) or any(base_name(cell) in named for cell in header.cells):
            # Skip any repeats of the header, which concatenated files have.
            body = [row for row in rows[index + 1 :] if row.cells != header.cells]
            return Table(url, body, _columns(url, header, body, layout), header.cells, layout)
    return None


def _columns(url: str, header: TableRow, body: list[TableRow], layout: SetLayout) -> dict[str, int]:
    matches = {index: match for index, cell in enumerate(header.cells) if (match := _match_header_cell(cell, layout))}
    # If a table has both `ending1` and `choice1`, only the columns that match the earlier pattern in `_NAMES` are used.
    ending_rank = min((rank for rank, role, _ in matches.values() if role == "ending"), default=None)
    matches = {index: match for index, match in matches.items() if match[1] != "ending" or match[0] == ending_rank}
    counted_from_0 = {role for _, role, number in matches.values() if number == 0}
    candidates = defaultdict(list)
    for index, (rank, role, number) in matches.items():
        if number is not None:
            role = f"{role} {number + 1 if role in counted_from_0 else number}"
        candidates[role].append((rank, index))

    columns = {}
    for role, ranked_columns in candidates.items():
        (rank, index), *others = sorted(ranked_columns)
        equally_ranked = [other for other_rank, other in others if other_rank == rank and role != "id"]
        for other in equally_ranked:
            if any(row.cells[index : index + 1] != row.cells[other : other + 1] for row in body):
                raise InputError(
                    f"{url}, line {header.number}: two columns could be the {role}, {header.cells[index]} and "
                    f"{header.cells[other]}. Delete or rename one of them."
                )
        columns[role] = index
    for role, index in columns.items():
        kind, _, ordinal = role.partition(" ")
        if ordinal not in ("", "1") and f"{kind} {int(ordinal) - 1}" not in columns:
            raise InputError(
                f"{url} has the column {header.cells[index]}, but no column for the {kind} before it. "
                "Number the columns consecutively."
            )
    return columns


def _count_sentence_cells(cells: list[str]) -> int:
    return sum(" " in cell and cell[-1] in ".!?\"'" for cell in cells)


def detect_by_content(url: str, rows: list[TableRow], roles: tuple[str, ...]) -> Table | None:
    """Reads a table with no header as columns of sentences in order, with an id before them and an answer after."""
    sample = rows[:_DETECTION_ROWS]
    width = max(len(row.cells) for row in sample)
    columns = [[row.cells[i] for row in sample if i < len(row.cells) and row.cells[i]] for i in range(width)]
    sentences = [i for i, cells in enumerate(columns) if _count_sentence_cells(cells) > len(sample) / 4]
    if len(sentences) != len(roles):
        return None
    index_of_role = dict(zip(roles, sentences, strict=True))
    if before := [i for i in range(sentences[0]) if columns[i] and not any(" " in cell for cell in columns[i])]:
        index_of_role["id"] = before[-1]
    if after := [i for i in range(sentences[-1] + 1, width) if columns[i]]:
        index_of_role["answer"] = after[0]
    # Skip any title or unrecognised header, neither of which contains sentences.
    first = next(i for i, row in enumerate(rows) if _count_sentence_cells(row.cells) > 1)
    return Table(url, rows[first:], index_of_role, [])


def detect_codah(url: str, rows: list[TableRow]) -> Table | None:
    """Reads a table with no header as CODAH: category letters, a prompt, four endings and a 0-based answer."""
    shape = re.compile(r"[a-z, ]{0,12}\t(?:[^\t]+\t){5}[0-3]\t*")
    sample = rows[:_DETECTION_ROWS]
    if sum(bool(shape.fullmatch("\t".join(row.cells))) for row in sample) <= len(sample) / 2:
        return None
    roles = ("context", "ending 1", "ending 2", "ending 3", "ending 4", "answer")
    return Table(url, rows, {role: index for index, role in enumerate(roles, 1)}, [], CODAH)


def require_columns(table: Table, roles: tuple[str, ...], wanted: str) -> None:
    if missing := [role for role in roles if role not in table.columns]:
        raise InputError(
            f"{table.url} has no column for {missing[0]}: its header is {', '.join(table.header)}. "
            f"The file needs {wanted}."
        )
    if not table.rows:
        raise InputError(f"{table.url} has a header but no rows. Download or save the file again.")
