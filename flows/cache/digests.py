"""File digests, remembered for as long as the store says that a file is unchanged."""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from common import files
from common.parallel import side_by_side

FORMAT_VERSION = 1
_START_OF_FILE = re.compile(rb'{\s*"format_version": \d+,\s*"files"')
# What local disks, S3, GCS, web servers and the Hugging Face hub change when a file does.
_STAMPS = (
    "mtime",
    "created",
    "ino",
    "ETag",
    "Last-Modified",
    "LastModified",
    "generation",
    "md5Hash",
    "blob_id",
)
# A file written twice within one tick of a coarse clock keeps its time, so a fresh time proves nothing.
_SETTLED_SECONDS = 0.05
BLOCKS_AT_ONCE = 12

# A file's SHA-256 digest and its size.
Measure = tuple[str, int]
# By MD5 digest, which an object store gives with its listing: what a file's writer measured. It need not be read back.
Vouched = dict[str, Measure]


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def stamp_of(info: dict[str, Any]) -> str:
    """It changes whenever the file is written, even back to what it was."""
    return digest_of([info["size"], [info[name] for name in _STAMPS if info.get(name)]])[:16]


class Digests:
    """The memory is only a shortcut: losing it, or a race to write it, costs time and nothing else."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._changed, self._is_ours = False, True
        # By a digest of the URL, which may hold credentials: the file's stamp, digest and size.
        self._known: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            content = files.read_bytes(url)
            # A store may be a folder in which its user keeps a file of this name.
            self._is_ours = not content or bool(_START_OF_FILE.match(content))
            saved = json.loads(content)
            self._known = saved["files"] if saved["format_version"] == FORMAT_VERSION else {}

    def describe(self, found: dict[str, dict[str, Any]], vouched: Vouched | None = None) -> dict[str, dict[str, Any]]:
        """The size and digest of each file, given what its store says of it, by URL."""
        entries = {url: self._known.get(_name(url), [None]) for url in found}
        unknown = [url for url, info in found.items() if entries[url][0] != stamp_of(info)]
        lasting = {url for url in unknown if _has_lasting_stamp(found[url])}
        measured = {url: entry for url in unknown if (entry := _vouched_for(found[url], vouched or {}))}
        measured |= _measure({url: found[url]["size"] or 0 for url in unknown if url not in measured})
        for url in unknown:
            entries[url] = [stamp_of(found[url]), *measured[url]]
            if url in lasting:
                self._known[_name(url)], self._changed = entries[url], True
        return {url: {"size": size, "digest": digest} for url, (_, digest, size) in entries.items()}

    def save(self) -> None:
        if self._changed and self._is_ours:
            self._changed = False
            with suppress(OSError):
                files.write_json(self.url, {"format_version": FORMAT_VERSION, "files": dict(self._known)})


def _name(url: str) -> str:
    return digest_of(url)[:24]


def _has_lasting_stamp(info: dict[str, Any]) -> bool:
    settled = "ino" not in info or time.time() - info["created"] > _SETTLED_SECONDS
    return settled and any(map(info.get, _STAMPS))


def _vouched_for(info: dict[str, Any], vouched: Vouched) -> Measure | None:
    digest, size = vouched.get(files.stored_md5(info) or "", ("", 0))
    return (digest, size) if digest and size == info["size"] else None


def _measure(sizes: dict[str, int]) -> dict[str, Measure]:
    """Reads small files side by side, and large ones one after another, each in blocks side by side."""
    small = [url for url, size in sizes.items() if size <= files.BLOCK_BYTES]
    at_once = min(map(files.readers_for, small), default=1)
    measured = dict(zip(small, side_by_side(lambda url: _hash(_blocks(url, sizes[url])), small, at_once), strict=True))
    return measured | {url: _hash(_blocks(url, size)) for url, size in sizes.items() if url not in measured}


def _blocks(url: str, size: int) -> Iterator[bytes]:
    if files.is_object_store(url):
        starts = range(0, size, files.BLOCK_BYTES)
        yield from side_by_side(
            lambda start: files.read_bytes(url, start, min(start + files.BLOCK_BYTES, size)), starts, BLOCKS_AT_ONCE
        )
    else:
        with files.open_binary(url) as file:
            yield from iter(lambda: file.read(files.BLOCK_BYTES), b"")


def _hash(blocks: Iterator[bytes]) -> Measure:
    digest, size = hashlib.sha256(), 0
    for block in blocks:
        digest.update(block)
        size += len(block)
    return digest.hexdigest(), size
