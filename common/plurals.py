"""Makes a noun agree with its count in a message."""

import re


def counted(count: int, plural: str, singular: str = "") -> str:
    """Returns the count with its noun: "1 story" or "1,000 stories".

    By default, the singular is formed from the last word of `plural`. Give `singular` if the noun is irregular or a
    verb must agree too: `counted(count, "cases are", "case is")`.
    """
    if count != 1:
        return f"{count:,} {plural}"
    return f"1 {singular or re.sub('ies$', 'y', plural).removesuffix('s')}"
