"""Formats a table as Markdown or LaTeX."""

import re

from common.text import normalize_text
from flows.report.tables import Row, lines_of

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "–": "--",
    "<": "$<$",
    ">": "$>$",
    # At the start of a row, LaTeX would read these as arguments of the preceding line break.
    "[": "{[}",
    "*": "{*}",
}


def markdown_text(text: str) -> str:
    return re.sub(r"[\\|<*_`\[&~$]", r"\\\g<0>", " ".join(text.splitlines()))


def as_markdown(rows: list[Row]) -> str:
    header, *body = (list(map(markdown_text, line)) for line in lines_of(rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])


def as_latex(rows: list[Row]) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\~^–<>&%$#_{}\[*]", lambda match: _LATEX.get(match[0], f"\\{match[0]}"), normalize_text(cell))

    header, *body = (" & ".join(map(escaped, line)) + r" \\" for line in lines_of(rows))
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", header, r"\hline", *body, r"\end{tabular}"])
