"""Lists and dictionaries that a notebook shows as tables."""

from collections.abc import Iterable
from html import escape
from typing import Any

from common.cases import Case
from flows.report.tables import Row, lines_of

SHOWN_ROWS = 20


class Result(dict[str, Any]):
    """The dictionary that a command prints with `--json`. A notebook displays it as findings and tables."""

    def __init__(self, values: dict[str, Any], findings: list[str], tables: list[list[Row]]) -> None:
        super().__init__(values)
        self._findings = findings
        self._tables = tables

    def _repr_html_(self) -> str:
        paragraphs = (f"<p>{escape(line)}</p>" for line in self._findings)
        return "".join([*paragraphs, *(_as_html(rows, len(rows)) for rows in self._tables)])


class PredictionList(list[dict[str, Any]]):
    """The list that `predict` returns. A notebook displays its first rows as a table."""

    def _repr_html_(self) -> str:
        rows = [row | {"scores": ", ".join(f"{score:.4g}" for score in row["scores"])} for row in self[:SHOWN_ROWS]]
        return _as_html(rows, len(self))


class CaseList(list[Case]):
    """The list of cases that `read_cases` returns.

    The answers are stored on the list and not on each `Case`, so that a scorer never sees them. A slice of the list
    keeps the answers of its cases.

    Args:
        cases: The cases.
        answers: Each case's right ending, counted from 1, or None for an unlabelled set.

    Example:
        >>> cases = CaseList([Case("1", ["Tom bought a kite."], ["He flew it.", "He ate it."])], [1])
        >>> cases[:1].answers
        [1]
    """

    def __init__(self, cases: Iterable[Case], answers: list[int] | None) -> None:
        super().__init__(cases)
        # Keyed by object identity, so that the answers stay correct when the list is sorted or shuffled.
        self._labelled = {id(case): (case, answer) for case, answer in zip(self, answers or [], strict=False)}

    @property
    def answers(self) -> list[int] | None:
        """Returns each case's right ending, counted from 1, or None if any answer is unknown."""
        return self._answers_of(self)

    def _answers_of(self, cases: list[Case]) -> list[int] | None:
        known = all(id(case) in self._labelled for case in cases)
        return [self._labelled[id(case)][1] for case in cases] if known else None

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return CaseList(part, self._answers_of(part)) if isinstance(index, slice) else part

    def __reduce__(self) -> tuple[Any, ...]:
        return CaseList, (list(self), self.answers)

    def _repr_html_(self) -> str:
        shown = self[:SHOWN_ROWS]
        rows = [
            {"id": case.id, "story": " ".join(case.context), "endings": " | ".join(case.endings), "answer": answer}
            for case, answer in zip(map(Case.joined, shown), shown.answers or [""] * len(shown), strict=True)
        ]
        return _as_html(rows, len(self))


def _as_html(rows: list[dict[str, Any]], total: int) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    if not rows:
        return ""
    header, *body = lines_of(rows)
    caption = f"<caption>The first {len(rows)} of {total:,} rows</caption>" if total > len(rows) else ""
    return f"<table>{caption}{line('th', header)}{''.join(line('td', cells) for cells in body)}</table>"
