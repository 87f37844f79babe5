"""A footnote's number or sign after a sentence's end, where it would hide the boundary."""

import re

_MARK = r"\(\d{1,3}\)|\[(?:\d{1,3}|[a-zA-Z*]|note \d{1,3})\]|\{\d{1,3}\}|[⁰¹²³⁴-⁹]{1,3}|[†‡]"
# A bare number counts only after a whole word or a quotation, so that "No.1", "vol.2" and "3.14" stay.
_NUMBER = r"""(?:(?<=[a-z]{3}[.!?])(?<!vol\.|fig\.|art\.|sec\.)|(?<=["')]))\d{1,3}"""
_NOTE = re.compile(rf"""([.!?]["')]{{0,2}}+)(?:{_MARK}|{_NUMBER}){{1,5}}+(?= ["'(]?[A-Z]|$)""")


def without_note_marks(paragraph: str) -> str:
    return _NOTE.sub(r"\1", paragraph)
