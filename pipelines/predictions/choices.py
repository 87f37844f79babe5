"""Parses a column of choices: numbers that count from 0 or from 1, letters, or the endings' text."""

from collections.abc import Iterator, Sequence
from itertools import chain
from string import ascii_lowercase
from typing import NamedTuple

from common.cases import NO_CHOICE, Case
from common.text import story_key
from pipelines.predictions.records import BLANKS
from pipelines.reading.tables import TableRow, without_zero_fraction
from pipelines.stories.columns import Table, normalised_name
from pipelines.stories.lead_ins import without_wikihow_marks

Scores = Sequence[list[float] | None]


class IndexBase(NamedTuple):
    """Holds the number that stands for the first ending, and the evidence for it."""

    number: int
    evidence: str


class ChoiceColumn:
    def __init__(self, table: Table, role: str, cases: list[Case]) -> None:
        """The table must have a row for each case, in order."""
        self._table, self._role, self._cases = table, role, cases
        self._cells = [without_zero_fraction(table.cell(row, role)) for row in table.rows]
        # Endings may themselves be numbers or letters, but choices that are all numbers are taken for places.
        given = [(cell, case) for cell, case in zip(self._cells, cases, strict=True) if cell]
        self._is_text = all(cell in case.endings for cell, case in given) and not all(
            cell.isdecimal() for cell, _ in given
        )
        # By a case's place, the choices that are numbers.
        self.numbers = {
            place: int(cell)
            for place, cell in enumerate(self._cells)
            if cell.isdecimal() and len(cell) < 4 and not self._is_text
        }

    def choices(self, base: int) -> list[int]:
        return [self._choice(*each, base) for each in zip(self._table.rows, self._cells, self._cases, strict=True)]

    def _choice(self, row: TableRow, cell: str, case: Case, base: int) -> int:
        numbers = [str(base + place) for place in range(len(case.endings))]
        places = [] if self._is_text else [numbers, list(ascii_lowercase[: len(numbers)])]
        if spelling := next((each for each in places if cell.lower() in each), None):
            return spelling.index(cell.lower()) + 1
        if choice := _ending_with_text(cell, case):
            return choice
        if cell.lower() in (*BLANKS, "-1"):
            return NO_CHOICE
        wanted = f"a letter, an ending's text, a number from {base} to {numbers[-1]}, or blank"
        raise self._table.error_at(row, f"its choice is {cell[:80]!r}. It must be {wanted}")

    def base(self, scores: Scores, answers: list[int]) -> IndexBase | None:
        """Returns the index base that the strongest evidence shows, or None."""
        return next(chain(self._by_range(), self._by_scores(scores), self._by_other_columns(answers)), None)

    def _by_range(self) -> Iterator[IndexBase]:
        zero = next((place for place, number in self.numbers.items() if number == 0), None)
        last = next((place for place, n in self.numbers.items() if n == len(self._cases[place].endings)), None)
        if zero is not None and last is not None:
            raise self._table.error_at(
                self._table.rows[last],
                f"its choice is {self.numbers[last]}, but choices count from 0, since line "
                f"{self._table.rows[zero].number} has a 0. If that means no answer, leave it blank",
            )
        if zero is not None:
            yield IndexBase(0, f"line {self._table.rows[zero].number} has a 0")
        elif last is not None:
            yield IndexBase(1, "")

    def _by_scores(self, scores: Scores) -> Iterator[IndexBase]:
        scored = [(number, row) for place, number in self.numbers.items() if scores and (row := scores[place])]
        from_0, from_1 = (
            sum(row[number - base : number - base + 1] == [max(row)] for number, row in scored) for base in (0, 1)
        )
        if from_0 != from_1 and max(from_0, from_1) > len(scored) / 2:
            yield IndexBase(int(from_1 > from_0), "its scores show that")

    def _by_other_columns(self, answers: list[int]) -> Iterator[IndexBase]:
        table, own = self._table, self._table.columns[self._role]
        if "split" in table.columns or (table.header and normalised_name(table.header[own]) == "answerrightending"):
            yield IndexBase(1, "")
        for index, name in enumerate(table.header):
            cells = [without_zero_fraction("".join(row.cells[index : index + 1])) for row in table.rows]
            # Answers that count from 1 prove nothing, since an argmax may stand beside them.
            if index not in table.columns.values() and cells == [str(answer - 1) for answer in answers]:
                yield IndexBase(0, f"the answers in its column {name} do")
        if any(len(cell) == 1 and cell.isalpha() for cell in self._cells):
            yield IndexBase(1, "others are letters, as in ARC")


def _ending_with_text(text: str, case: Case) -> int:
    """Returns the one ending with this text, ignoring lead-in, markup and case, or else NO_CHOICE."""
    if text in case.endings:
        return case.endings.index(text) + 1
    key = story_key([without_wikihow_marks(text)])
    fitting = {
        ending for ending in case.endings if key and key in (story_key([ending]), story_key([case.lead_in, ending]))
    }
    return case.endings.index(fitting.pop()) + 1 if len(fitting) == 1 else NO_CHOICE
