"""Lists the files of a release of the English Wikipedia: a monthly content export, or one of the older dumps."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from common.errors import InputError
from pipelines.wikipedia.mirror import Mirror

EXPORTS = "other/mediawiki_content_current/enwiki"
DUMPS = "enwiki"
DUMP_JOB = "articlesmultistreamdump"
MONTHS_BACK = 12
_FILE_NAME = r"\w[\w.-]+"
# A line of `sha256sum` output, in text or binary mode.
_CHECKSUM = re.compile(rf"([0-9a-fA-F]{{64}})\s+\*?(?:\./)?({_FILE_NAME})")


class Part(NamedTuple):
    """One file of a release."""

    name: str
    # The file's path on the mirror.
    path: str
    size: int
    # The name of the hash algorithm in hashlib.
    algorithm: str
    digest: str


def list_parts(mirror: Mirror, date: str | None, source: str | None = None, count: int | None = None) -> list[Part]:
    """Returns a release's first `count` files, in order of page ID.

    `date` selects the release. Without a date, the newest complete release is used.
    """
    if date and not re.fullmatch(r"\d{8}|\d{4}-\d\d(-\d\d)?", date):
        raise InputError("--date must be YYYY-MM-DD for an export, or YYYYMMDD for an older dump.")
    listers = {"exports": _complete_exports, "dumps": _complete_dumps}
    if source and source not in listers:
        raise InputError(f"--source {source}: choose exports or dumps.")
    order = ["dumps", "exports"] if date and date.isdecimal() else ["exports", "dumps"]
    day = date and (date.replace("-", "") + "01")[:8]  # YYYYMMDD. A date with no day means the first of the month.
    for name in [source] if source else order:
        if parts := next(listers[name](mirror, day, count), None):
            return parts
    if not date:
        raise InputError(
            f"{mirror.url} has no complete dump. Set --mirror to the folder that contains {EXPORTS}/ or {DUMPS}/."
        )
    raise InputError(
        f"{mirror.url} has no complete dump of {date}. Only the last few months are kept. "
        f"See {mirror.url_of(EXPORTS)}/ for the available dates."
    )


def _in_page_order(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))


def _complete_exports(mirror: Mirror, day: str | None, count: int | None) -> Iterator[list[Part]]:
    """Yields each complete export's files, newest export first. An export is complete if it has a SHA256SUMS file."""
    for date in [f"{day[:4]}-{day[4:6]}-{day[6:]}"] if day else _recent_months():
        folder = f"{EXPORTS}/{date}/xml/bzip2"
        if digests := _checksums(mirror, f"{folder}/SHA256SUMS"):
            paths = {name: f"{folder}/{name}" for name in _in_page_order(list(digests))[:count]}
            yield [Part(name, path, mirror.size_of(path), "sha256", digests[name]) for name, path in paths.items()]


def _checksums(mirror: Mirror, path: str) -> dict[str, str]:
    """Returns each bz2 file's SHA-256 hash by name, or an empty dict if the checksum file does not exist."""
    try:
        lines = [line.strip() for line in mirror.read(path).splitlines()]
    except FileNotFoundError:
        return {}
    digests = {}
    for line in (line for line in lines if line.endswith(".bz2")):
        if not (match := _CHECKSUM.fullmatch(line)):
            raise InputError(
                f"{mirror.url_of(path)} has an invalid checksum line, {line[:200]!r}. Try another --mirror."
            )
        digests[match[2]] = match[1].lower()
    return digests


def _recent_months() -> list[str]:
    """Returns the first day of each of the last `MONTHS_BACK` months, newest first."""
    today = datetime.now(UTC)
    months_since_year_zero = 12 * today.year + today.month - 1
    months = (divmod(months_since_year_zero - back, 12) for back in range(MONTHS_BACK))
    return [f"{year}-{month + 1:02}-01" for year, month in months]


def _complete_dumps(mirror: Mirror, day: str | None, count: int | None) -> Iterator[list[Part]]:
    """Yields each complete dump's files, newest dump first."""
    days = [day] if day else []
    with suppress(FileNotFoundError):
        days = days or sorted(set(re.findall(r'href="(\d{8})/', mirror.read(f"{DUMPS}/"))), reverse=True)
    for folder in (f"{DUMPS}/{each}" for each in days):
        try:
            job = json.loads(mirror.read(f"{folder}/dumpstatus.json"))["jobs"][DUMP_JOB]
        except (FileNotFoundError, ValueError, KeyError):
            continue
        if job["status"] == "done":
            listed = job["files"]
            names = _in_page_order([name for name in listed if "index" not in name and re.fullmatch(_FILE_NAME, name)])
            yield [
                Part(name, f"{folder}/{name}", listed[name]["size"], "sha1", listed[name]["sha1"])
                for name in names[:count]
            ]
