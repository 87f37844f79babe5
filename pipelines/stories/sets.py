"""Reads a set of cases. An answer may be a number counted from 0 or 1, a letter, or the correct ending's text."""

from dataclasses import replace
from string import ascii_lowercase
from typing import NamedTuple

from common import files
from common.cases import Case
from common.errors import InputError
from common.plurals import counted
from pipelines.reading.formats import Content
from pipelines.reading.tables import read_rows, without_zero_fraction
from pipelines.settings import SetSettings
from pipelines.stories.cases import cases_of, cloze_table, how_it_was_read
from pipelines.stories.columns import Table
from pipelines.stories.truthful_qa import has_marked_options, true_option

_NO_ANSWER_CELLS = ("", "-1")


class CaseSet(NamedTuple):
    url: str
    cases: list[Case]
    answers: list[int] | None
    remarks: list[str]
    # The line or row number of each case, and of each answer. The two differ if the answers are in a separate file.
    rows: list[int]
    answer_rows: list[int]


def read_case_set(
    url: str, answers_url: str | None, declared: SetSettings, setting_key: str, allow_empty_endings: bool = False
) -> CaseSet:
    """Reads the cases and their answers.

    `setting_key` is the key of the answer-format setting, such as `cloze.answers`, for use in messages.
    """
    table = replace(cloze_table(url, declared), allows_empty_endings=allow_empty_endings)
    cases = cases_of(table)
    rows = [row.number for row in table.rows]
    remarks = how_it_was_read(table, cases)
    if answers_url:
        table = table_of_answers(answers_url, table)
        remarks.append(f"the answers were read from {files.name_of(answers_url)}")
    answers, remark = answers_of(table, cases, declared.answers, setting_key)
    remarks.append(remark if answers else "the set has no answers, so choices are reported but no accuracy")
    if repeating := sum(len(set(case.endings)) < len(case.endings) for case in cases):
        subject = counted(repeating, "cases list", "case lists")
        remarks.append(f"{subject} an ending twice; either copy of the correct ending counts as correct")
    return CaseSet(url, cases, answers, list(filter(None, remarks)), rows, [row.number for row in table.rows])


class Answers(NamedTuple):
    # Each case's correct ending, counted from 1. None if the file has no answers.
    numbers: list[int] | None
    # How the answers were interpreted, if that had to be guessed.
    remark: str = ""


def table_of_answers(url: str, cases: Table) -> Table:
    """Reads a separate file with an answer on each line, in the order of the cases."""
    rows = read_rows(url, Content.LABELS)
    if len(rows) == len(cases.rows) + 1 and len(rows[0].cells[0]) > 1 and not rows[0].cells[0][0].isdigit():
        del rows[0]  # A header.
    if len(rows) != len(cases.rows) or any(any(row.cells[1:]) for row in rows):
        raise InputError(
            f"{url} has {counted(len(rows), 'lines')}, and {cases.url} has {counted(len(cases.rows), 'cases')}. "
            "An answer file needs one line per case, in the same order, that contains only the answer."
        )
    return Table(url, rows, {"answer": 0}, [], cases.layout)


def answers_of(table: Table, cases: list[Case], numbering: str = "auto", setting_key: str = "cloze.answers") -> Answers:
    """Returns the table's answers.

    `numbering` is the answer format, such as "0/1" or "text". `setting_key` is that setting's key, for use in messages.
    """
    if has_marked_options(table):
        return Answers([true_option(table, row) for row in table.rows])
    cells = [without_zero_fraction(table.cell(row, "answer")) for row in table.rows]
    if all(cell in _NO_ANSWER_CELLS for cell in cells):
        return Answers(None)
    if missing := [row for row, cell in zip(table.rows, cells, strict=True) if not cell]:
        raise table.error_at(missing[0], "the row has no answer, although other rows do. Complete the row or delete it")

    if table.numbered["key"] and numbering == "auto":
        ending_labels = [[table.cell(row, role) for role in table.numbered["key"]] for row in table.rows]
        labelled = sum(cell in labels for cell, labels in zip(cells, ending_labels, strict=True))
        if labelled > len(cells) / 2:
            return Answers(_answer_numbers(table, cells, ending_labels, setting_key))
    texts = [table.cell(row, "answer") for row in table.rows]
    are_endings = all(text in case.endings for text, case in zip(texts, cases, strict=True))
    by_text = [case.endings for case in cases]
    if numbering == "text":
        return Answers(_answer_numbers(table, texts, by_text, setting_key))
    if sum(cell.isdecimal() for cell in cells) >= len(cells) / 2:
        if numbering == "auto" and are_endings:
            raise InputError(
                f"{table.url}: the answers are ambiguous, because each is both a number and the text of an ending. "
                f"Set {setting_key} to text, 0/1 or 1/2."
            )
        first = _detect_index_base(table, cases, cells, setting_key) if numbering == "auto" else int(numbering[0])
        by_number = [[str(first + index) for index in range(len(case.endings))] for case in cases]
        was_guessed = numbering == "auto" and first != _published_index_base(table)
        remark = (
            f"the answers were assumed to count from {first} (set {setting_key} to change this)" if was_guessed else ""
        )
        return Answers(_answer_numbers(table, cells, by_number, setting_key), remark)
    if sum(len(cell) == 1 for cell in cells) >= len(cells) / 2 and not are_endings:
        by_letter = [list(ascii_lowercase[: len(case.endings)]) for case in cases]
        return Answers(_answer_numbers(table, [cell.lower() for cell in cells], by_letter, setting_key))
    if not any(text in endings for text, endings in zip(texts, by_text, strict=True)):
        problem = f"the answer is {texts[0][:80]!r}, which is not the number, letter or text of an ending"
        raise table.error_at(table.rows[0], f"{problem}. Give the answers in one of those forms")
    return Answers(_answer_numbers(table, texts, by_text, setting_key))


def _answer_numbers(table: Table, cells: list[str], valid_answers: list[list[str]], setting_key: str) -> list[int]:
    """Converts each answer cell to a 1-based ending number.

    `valid_answers` lists each case's possible answers in the order of its endings. Given ["a", "b"], "b" becomes 2.
    """
    for row, cell, allowed in zip(table.rows, cells, valid_answers, strict=True):
        if cell not in allowed:
            problem = f"the answer is {cell[:80]!r}, but answers are read as {'/'.join(allowed)[:80]}"
            raise table.error_at(row, f"{problem}. Correct the answer, or set {setting_key}")
    return [allowed.index(cell) + 1 for cell, allowed in zip(cells, valid_answers, strict=True)]


def _published_index_base(table: Table) -> int | None:
    """Returns the number (0 or 1) that means the first ending in a known dataset, or None for other files.

    The Story Cloze Test is recognised by the word "right" in the name of its answer column.
    """
    is_story_cloze = table.header and "right" in table.header[table.columns["answer"]].lower()
    return 1 if is_story_cloze else table.layout.first_answer


def _detect_index_base(table: Table, cases: list[Case], cells: list[str], setting_key: str) -> int:
    """Returns the number (0 or 1) that means the first ending.

    With two endings, for example, an answer of 0 shows that answers count from 0, and a 2 that they count from 1.
    """
    zero_count = cells.count("0")
    last_ending_count = sum(cell == str(len(case.endings)) for cell, case in zip(cells, cases, strict=True))
    if zero_count or last_ending_count:
        return 0 if zero_count > last_ending_count else 1
    if (published := _published_index_base(table)) is not None:
        return published
    if set(cells) == {"1"}:
        raise InputError(
            f"{table.url}: every answer is 1, which may mean the first ending or the second. "
            f"Set {setting_key} to 1/2 or 0/1."
        )
    # Otherwise, follow the name of the first ending column: `ending0` means 0-based, and `ending1` means 1-based.
    # If the endings are given as one list, the answers are taken to be 0-based.
    first_ending = table.header[table.columns["ending 1"]] if table.header and "ending 1" in table.columns else "0"
    return 0 if "0" in first_ending else 1
