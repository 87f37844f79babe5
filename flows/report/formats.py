"""A table as Markdown and as LaTeX."""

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
    # After a line's end, these would be read as its arguments.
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
        return re.sub(r"[\\~^–<>&%$#_{}\[*]", lambda mark: _LATEX.get(mark[0], f"\\{mark[0]}"), normalize_text(cell))

    header, *body = (" & ".join(map(escaped, line)) + r" \\" for line in lines_of(rows))
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", header, r"\hline", *body, r"\end{tabular}"])
