"""`storycloze fetch wikipedia`, and helpers that `fetch starter` also uses."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from common import files
from common.errors import InputError
from flows.config.origins import Origin, read_origins, without_login, write_origins
from flows.engine.progress import Terminal
from pipelines.reading.formats import is_auxiliary_file, is_system_file
from pipelines.wikipedia.fetching import download
from pipelines.wikipedia.mirror import Mirror
from pipelines.wikipedia.releases import Part, list_parts

WIKIPEDIA_TERMS = "CC BY-SA and GFDL, which require attribution and the same licence for what you derive"


def local_data_folder(data: str) -> Path:
    if not files.is_local(data):
        raise InputError(f"--data {data}: fetch needs a local folder. Copy it to the bucket afterwards.")
    if files.is_file(data):
        raise InputError(f"--data {data} is a file. Name a folder.")
    return Path(files.absolute(data))


def data_files(folder: Path) -> list[str]:
    """Returns the files that a run would read, by their paths within the folder."""
    listed = files.listing(str(folder))
    return [name for name in listed if not is_system_file(name) and not is_auxiliary_file(name, listed[name]["size"])]


def next_command(data: str) -> str:
    return f"storycloze run --data {shlex.quote(data)}"


class DownloadProgress(Terminal):
    """Shows one bar for files that are downloaded one after another."""

    def __init__(self, label: str, total: int) -> None:
        super().__init__(label)
        self._label = label
        self._total = total
        self._began = time.monotonic()
        self._bytes_on_disk = 0
        self._bytes_downloaded = 0

    def __enter__(self) -> Self:
        super().__enter__()
        return self

    def note(self, message: str) -> None:
        self.show(self._label, {"event": "note", "message": message})

    def next_file(self) -> Callable[[int], None]:
        """Returns a callback that takes the next file's size on disk. Call it before and during the download."""
        earlier_files_bytes = self._bytes_on_disk
        has_started = False

        def report(size: int) -> None:
            nonlocal has_started
            # Bytes from an earlier attempt do not count towards the download rate.
            if has_started:
                self._bytes_downloaded += max(earlier_files_bytes + size - self._bytes_on_disk, 0)
            has_started = True
            if earlier_files_bytes + size != self._bytes_on_disk:
                self._bytes_on_disk = earlier_files_bytes + size
                self._show_progress()

        return report

    def _show_progress(self) -> None:
        rate = self._bytes_downloaded / (time.monotonic() - self._began)
        amounts = {"done": self._bytes_on_disk, "total": self._total, "unit": "bytes", "rate": rate}
        self.show(self._label, {"event": "progress", "detail": "", **amounts})


def fetch_wikipedia(
    data: str, mirror: Mirror, date: str | None, source: str | None, count: int | None
) -> Iterator[Path]:
    """Downloads a Wikipedia dump. Yields each file's path after verifying its checksum and recording its origin."""
    folder = local_data_folder(data) / "wikipedia"
    parts = list_parts(mirror, date, source, count)
    release = re.split(r"-p(?:ages|\d)", parts[0].name)[0]
    with DownloadProgress("fetch", sum(part.size for part in parts)) as progress:
        progress.note(f"from {without_login(mirror.url_of(parts[0].path.removesuffix(parts[0].name)))}")
        progress.note(f"terms: {WIKIPEDIA_TERMS}")
        if others := [name for name in data_files(folder) if not name.startswith(release)]:
            progress.note(
                f"warning: {folder} also holds {others[0]}, from another release or source. "
                "A run reads both, so remove one of them first"
            )
        for part in parts:
            path = download(mirror, part, folder, progress.next_file())
            origin = _origin(mirror, release, part, path)
            write_origins(str(folder), read_origins(str(folder)) | {part.name: origin})
            yield path


def _origin(mirror: Mirror, release: str, part: Part, path: Path) -> Origin:
    return Origin(
        sha256=part.digest if part.algorithm == "sha256" else files.sha256(str(path)),
        url=without_login(mirror.url_of(part.path)),
        source=f"The English Wikipedia, from Wikimedia's release {release}",
        terms=WIKIPEDIA_TERMS,
        fetched_as="wikipedia",
    )
