"""Downloads a release's files. Each is checked, and one that was cut off is resumed."""

import hashlib
import http.client
from collections.abc import Callable
from pathlib import Path
from typing import IO

from common.errors import InputError, StageError
from pipelines.wikipedia.mirror import NETWORK_ERRORS, Mirror
from pipelines.wikipedia.releases import Part


def download(mirror: Mirror, part: Part, folder: Path, report: Callable[[int], None]) -> Path:
    """Returns the file once it is complete and checked. `report` is called with its size so far."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / part.name
    if not path.exists():
        _download(mirror, part, path, report)
    elif not _is_whole(path, part):
        raise InputError(
            f"{path} differs from the published file of that name, and fetch overwrites nothing. Move it away, "
            f"or, if it is an unfinished download, rename it to {part.name}.part to resume it."
        )
    report(part.size)
    return path


def _download(mirror: Mirror, part: Part, path: Path, report: Callable[[int], None]) -> None:
    partial = path.with_name(f"{path.name}.part")
    with partial.open("ab") as file:
        furthest = file.tell()
        report(furthest)

        def resume() -> None:
            """Downloads more. A dropped connection counts as a failure only if it has gained nothing."""
            nonlocal furthest
            try:
                _receive(mirror, part, file, report)
            except NETWORK_ERRORS:
                if file.tell() <= furthest:
                    raise
            furthest = file.tell()

        while furthest < part.size:
            mirror.with_retries(part.path, resume)
    if not _is_whole(partial, part):
        partial.unlink()
        checksum = part.algorithm.upper().replace("SHA", "SHA-")
        raise StageError(f"{part.name} does not match its published {checksum}, and was discarded. Fetch it again.")
    partial.replace(path)


def _receive(mirror: Mirror, part: Part, file: IO[bytes], report: Callable[[int], None]) -> None:
    with mirror.open(part.path, file.tell()) as response:
        if response.status != http.client.PARTIAL_CONTENT:
            file.truncate(file.seek(0))
        while file.tell() < part.size:
            if not (chunk := response.read1(2**20)):
                raise ConnectionError("the connection was dropped")
            file.write(chunk)
            report(file.tell())


def _is_whole(path: Path, part: Part) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size == part.size and hashlib.file_digest(file, part.algorithm).hexdigest() == part.digest
