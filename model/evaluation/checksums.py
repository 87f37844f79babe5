"""Writes and verifies the SHA-256 checksums of a model folder."""

import re
from contextlib import suppress

from common import files
from common.errors import InputError
from common.integrity import find_damage

# Lists each file's checksum, in the format that the `sha256sum` command writes.
CHECKSUMS_FILE = "SHA256SUMS"
# Marks an incomplete export. An export is normally renamed into place when it is complete. If renaming is impossible,
# the files are copied one by one, and this marker exists until the copy is finished.
UNFINISHED_FILE = "UNFINISHED"
COPY_AGAIN = "Copy or download the model folder again."


def write_checksums(folder: str) -> None:
    lines = [f"{files.sha256(f'{folder}/{name}')}  {name}\n" for name in files.listing(folder)]
    files.write_bytes(f"{folder}/{CHECKSUMS_FILE}", "".join(lines).encode())


def require_intact(folder: str) -> None:
    """Raises an InputError if a file of the folder is missing or does not match its recorded checksum."""

    def current_checksum(name: str) -> str | None:
        url = f"{folder}/{name}"
        return files.sha256(url) if files.exists(url) else None

    if damage := find_damage(_recorded_checksums(folder), current_checksum):
        if damage.is_missing:
            raise InputError(f"{folder} is damaged: it has no {damage.name}. {COPY_AGAIN}")
        raise InputError(
            f"{folder}/{damage.name} is damaged or was edited: its SHA-256 checksum does not match. {COPY_AGAIN}"
        )


def _recorded_checksums(folder: str) -> dict[str, str]:
    """Returns each file's checksum, from an exported folder's SHA256SUMS or from a stage's manifest."""
    if files.exists(url := f"{folder}/{CHECKSUMS_FILE}"):
        lines = [
            re.fullmatch(r"([0-9a-f]{64}) [ *](.+)", line)
            for line in files.read_bytes(url).decode(errors="replace").splitlines()
        ]
        if not lines or not all(lines):
            raise InputError(f"{url} is damaged. {COPY_AGAIN}")
        return {line[2]: line[1] for line in lines if line}
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {name: entry["digest"] for name, entry in files.read_json(f"{folder}/manifest.json")["files"].items()}
    return {}
