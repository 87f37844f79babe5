"""`storycloze fetch wikipedia`."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from common import files
from common.errors import InputError
from common.redaction import redact
from flows.engine.progress import Terminal
from pipelines.wikipedia.fetching import download
from pipelines.wikipedia.mirror import Mirror
from pipelines.wikipedia.releases import Part, list_parts


def fetch_wikipedia(
    data: str, mirror: Mirror, date: str | None, source: str | None, count: int | None
) -> Iterator[Path]:
    if not files.is_local(data):
        raise InputError(f"--data {data}: fetch needs a local folder. Copy it to the bucket afterwards.")
    parts = list_parts(mirror, date, source, count)
    folder = Path(files.absolute(data), "wikipedia")
    total, began = sum(part.size for part in parts), time.monotonic()
    latest = downloaded = 0

    def report(done: int) -> None:
        nonlocal latest, downloaded
        # A leap is what an earlier run had fetched, and no part of this one's rate.
        if 0 < done - latest <= 2**20:
            downloaded += done - latest
        if done != latest:
            rate = downloaded / (time.monotonic() - began)
            terminal.show(
                "fetch",
                {"event": "progress", "done": done, "total": total, "unit": "bytes", "rate": rate, "detail": ""},
            )
        latest = done

    with Terminal("fetch") as terminal:
        for notice in _notices(mirror, parts[0], folder):
            terminal.show("fetch", {"event": "note", "message": notice})
        yield from download(mirror, parts, folder, report)


def _notices(mirror: Mirror, first: Part, folder: Path) -> Iterator[str]:
    yield f"from {redact(mirror.url_of(first.path.removesuffix(first.name)))}"
    release = re.split(r"-p(?:ages|\d)", first.name)[0]
    if others := [path.name for path in folder.glob("enwiki-*") if not path.name.startswith(release)]:
        yield f"warning: {folder} also holds {others[0]}, of another release. Remove one of them before you run"
