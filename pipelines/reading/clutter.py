"""The files that lie beside a corpus and are no part of it."""

import re

_CLUTTER = re.compile(
    r"""(^|/)(
        \.[^./].* | __MACOSX/.* | ~\$[^/]* | Thumbs\.db | desktop\.ini | _SUCCESS
      | (README|LICEN[CS]E)(\.\w+)? | dumpstatus\.json | dataset_infos?\.json | [^/]*(md5|sha1|sha256)sums(\.\w+)?
      | [^/]*-index\d*\.txt[^/]* | [^/]*\.(partial|part|crdownload)
    )$""",
    re.VERBOSE | re.IGNORECASE,
)


def is_clutter(relative_name: str) -> bool:
    return bool(_CLUTTER.search(relative_name))
