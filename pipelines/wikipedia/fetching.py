"""Downloads the files of a Wikipedia release. Verifies each checksum, and resumes interrupted downloads."""

import hashlib
import http.client
from collections.abc import Callable
from pathlib import Path
from typing import IO

from common.errors import InputError, StageError
from pipelines.reading.limits import MEGABYTE
from pipelines.wikipedia.mirror import NETWORK_ERRORS, Mirror
from pipelines.wikipedia.releases import Part


def download(mirror: Mirror, part: Part, folder: Path, report: Callable[[int], None]) -> Path:
    """Downloads and verifies the file, and returns its path. `report` is called with the byte count so far."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / part.name
    if not path.exists():
        _download(mirror, part, path, report)
    elif not _matches_size_and_checksum(path, part):
        raise InputError(
            f"{path} differs from the published file of that name, and fetch never overwrites files. Move the file "
            f"elsewhere. If it is an unfinished download, rename it to {part.name}.part to resume the download."
        )
    report(part.size)
    return path


def _download(mirror: Mirror, part: Part, path: Path, report: Callable[[int], None]) -> None:
    partial = path.with_name(f"{path.name}.part")
    with partial.open("ab") as file:
        bytes_received = file.tell()
        report(bytes_received)

        def resume() -> None:
            """Continues the download. A dropped connection counts as a failure only if no new bytes arrived."""
            nonlocal bytes_received
            try:
                _receive(mirror, part, file, report)
            except NETWORK_ERRORS:
                if file.tell() <= bytes_received:
                    raise
            bytes_received = file.tell()

        while bytes_received < part.size:
            mirror.with_retries(part.path, resume)
    if not _matches_size_and_checksum(partial, part):
        partial.unlink()
        checksum = part.algorithm.upper().replace("SHA", "SHA-")
        raise StageError(
            f"Checksum mismatch: {part.name} does not match its published {checksum} hash, and was deleted. "
            "Run the same command to download it again."
        )
    partial.replace(path)


def _receive(mirror: Mirror, part: Part, file: IO[bytes], report: Callable[[int], None]) -> None:
    with mirror.open(part.path, file.tell()) as response:
        if response.status != http.client.PARTIAL_CONTENT:  # The server is sending the whole file, so start again.
            file.truncate(file.seek(0))
        while file.tell() < part.size:
            if not (chunk := response.read1(MEGABYTE)):
                raise ConnectionError("the connection was dropped")
            file.write(chunk)
            report(file.tell())


def _matches_size_and_checksum(path: Path, part: Part) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size == part.size and hashlib.file_digest(file, part.algorithm).hexdigest() == part.digest
