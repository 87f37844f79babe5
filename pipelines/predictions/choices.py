"""Parses the column of a system's choices. A choice is an ending's number (0- or 1-based), letter or text."""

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
# A longer number cannot be the position of an ending.
_MAX_CHOICE_DIGITS = 3


class IndexBase(NamedTuple):
    """The number that means the first ending (0 or 1), and the evidence for that number."""

    number: int
    # Completes the remark "the choices count from 0, since ...". If empty, no remark is shown.
    evidence: str


class ChoiceColumn:
    def __init__(self, table: Table, role: str, cases: list[Case]) -> None:
        """The table must have a row for each case, in order."""
        self._table = table
        self._role = role
        self._cases = cases
        self._cells = [without_zero_fraction(table.cell(row, role)) for row in table.rows]
        # Endings may themselves be numbers or letters. If all choices are numbers, they are read as positions.
        given = [(cell, case) for cell, case in zip(self._cells, cases, strict=True) if cell]
        are_endings = all(cell in case.endings for cell, case in given)
        are_numbers = all(cell.isdecimal() for cell, _ in given)
        self._is_text = are_endings and not are_numbers
        # Maps a case's index to its choice, for the choices that are numbers.
        self.numbers = {
            index: int(cell)
            for index, cell in enumerate(self._cells)
            if cell.isdecimal() and len(cell) <= _MAX_CHOICE_DIGITS and not self._is_text
        }

    def choices(self, base: int) -> list[int]:
        return [self._choice(*each, base) for each in zip(self._table.rows, self._cells, self._cases, strict=True)]

    def _choice(self, row: TableRow, cell: str, case: Case, base: int) -> int:
        numbers = [str(base + index) for index in range(len(case.endings))]
        letters = list(ascii_lowercase[: len(numbers)])
        if not self._is_text:
            for spellings in (numbers, letters):
                if cell.lower() in spellings:
                    return spellings.index(cell.lower()) + 1
        if choice := _ending_with_text(cell, case):
            return choice
        if cell.lower() in (*BLANKS, "-1"):
            return NO_CHOICE
        wanted = f"a letter, an ending's text, a number from {base} to {numbers[-1]}, or blank"
        raise self._table.error_at(row, f"the choice is {cell[:80]!r}. It must be {wanted}")

    def base(self, scores: Scores, answers: list[int]) -> IndexBase | None:
        """Infers whether the choices are 0- or 1-based from their range, then the scores, then other columns.

        Returns None if there is no evidence either way.
        """
        return next(
            chain(self._base_from_range(), self._base_from_scores(scores), self._base_from_other_columns(answers)), None
        )

    def _base_from_range(self) -> Iterator[IndexBase]:
        # The first case whose choice is 0, and the first whose choice equals its number of endings.
        zero = next((index for index, number in self.numbers.items() if number == 0), None)
        last = next((index for index, n in self.numbers.items() if n == len(self._cases[index].endings)), None)
        if zero is not None and last is not None:
            raise self._table.error_at(
                self._table.rows[last],
                f"the choice is {self.numbers[last]}, but choices count from 0, since line "
                f"{self._table.rows[zero].number} has a 0. If that 0 means no answer, leave the cell blank",
            )
        if zero is not None:
            yield IndexBase(0, f"line {self._table.rows[zero].number} has a 0")
        elif last is not None:
            yield IndexBase(1, "")

    def _base_from_scores(self, scores: Scores) -> Iterator[IndexBase]:
        scored = [(number, row) for index, number in self.numbers.items() if scores and (row := scores[index])]

        def top_scoring_choices(base: int) -> int:
            return sum(row[number - base : number - base + 1] == [max(row)] for number, row in scored)

        from_0 = top_scoring_choices(0)
        from_1 = top_scoring_choices(1)
        if from_0 != from_1 and max(from_0, from_1) > len(scored) / 2:
            yield IndexBase(1 if from_1 > from_0 else 0, "that agrees with the scores")

    def _base_from_other_columns(self, answers: list[int]) -> Iterator[IndexBase]:
        table = self._table
        choice_column = table.columns[self._role]
        # Choices count from 1 in storycloze's predictions, which have a `split` column, and in the Story Cloze format.
        if "split" in table.columns or (
            table.header and normalised_name(table.header[choice_column]) == "answerrightending"
        ):
            yield IndexBase(1, "")
        for index, name in enumerate(table.header):
            cells = [without_zero_fraction("".join(row.cells[index : index + 1])) for row in table.rows]
            # If an unused column holds the correct answers counted from 0, the choices count from 0 too. Answers
            # counted from 1 prove nothing, because the choices beside them may still be a 0-based argmax.
            if index not in table.columns.values() and cells == [str(answer - 1) for answer in answers]:
                yield IndexBase(0, f"the answers in the column {name} do")
        if any(len(cell) == 1 and cell.isalpha() for cell in self._cells):
            yield IndexBase(1, "other choices are letters, as in ARC")


def _ending_with_text(text: str, case: Case) -> int:
    """Returns the number of the ending with this text, or NO_CHOICE if the text matches no ending or several.

    Markup and letter case are ignored, and the text may start with `case.lead_in`.
    """
    if text in case.endings:
        return case.endings.index(text) + 1
    wanted = story_key([without_wikihow_marks(text)])
    if not wanted:
        return NO_CHOICE
    matches = {ending for ending in case.endings if wanted in (story_key([ending]), story_key([case.lead_in, ending]))}
    return case.endings.index(matches.pop()) + 1 if len(matches) == 1 else NO_CHOICE
