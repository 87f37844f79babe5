"""The files that lie beside a corpus and are no part of it."""

import re

_SYSTEM_FILE = re.compile(
    r"""(^|/)(
        \._.* | \.[^./][^/]*/.* | \.(?!.*\.(?:txt|epub|html?|md)$)[^./][^/]* | __MACOSX/.* | ~\$[^/]* | Thumbs\.db
      | desktop\.ini | _SUCCESS | dumpstatus\.json | dataset_infos?\.json | [^/]*(md5|sha1|sha256)sums(\.\w+)?
      | [^/]*(multistream|enwiki[^/]*)-index\d*\.txt[^/]* | [^/]*\.(partial|part|crdownload)
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_PAPERWORK = re.compile(r"(^|/)((?i:readme)|LICEN[CS]E|licen[cs]e)(\.(?i:md|txt|rst))?$")
# The GPL, the longest of the usual licences, has 35 KB. A longer file of such a name is a book.
PAPERWORK_BYTES = 40_000


def is_system_file(relative_name: str) -> bool:
    return bool(_SYSTEM_FILE.search(relative_name))


def is_paperwork(name: str, size: int) -> bool:
    return size <= PAPERWORK_BYTES and bool(_PAPERWORK.search(name))


def is_clutter(relative_name: str, size: int = 0) -> bool:
    return is_system_file(relative_name) or is_paperwork(relative_name, size)
