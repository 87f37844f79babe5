"""Hashes files, and caches each hash for as long as the file's metadata shows that it is unchanged."""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

from common import files
from common.parallel import thread_map

FORMAT_VERSION = 1
_CACHE_FILE_START = re.compile(rb'{\s*"format_version": \d+,\s*"files"')
# The metadata fields that local disks, S3, GCS, web servers and the Hugging Face Hub update when a file changes.
_STAMP_FIELDS = (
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
# A local file's timestamp is trusted only once it is this old. If a file is written twice within one tick of a coarse
# clock, the second write does not change the timestamp.
_SETTLED_SECONDS = 0.05
CONCURRENT_BLOCKS = 12

# A file's SHA-256 digest and its size.
Hashed = tuple[str, int]
# Maps a file's MD5, as an object store lists it, to the SHA-256 hash and size computed when the file was written.
# A file in this mapping need not be downloaded to be hashed.
KnownDigests = dict[str, Hashed]


class FileDigest(TypedDict):
    size: int
    digest: str


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def stamp_of(info: dict[str, Any]) -> str:
    """Returns a hash of the file's metadata. It changes whenever the file is written, even with the same content."""
    return digest_of([info["size"], [info[name] for name in _STAMP_FIELDS if info.get(name)]])[:16]


class Digests:
    """A cache of file hashes. If it is deleted, or another process overwrites it, files are just hashed again."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._changed = False
        self._may_overwrite = True
        # Each file's stamp, digest and size. The key is a hash of the URL, because the URL itself may hold credentials.
        self._cache: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            content = files.read_bytes(url)
            # The store's folder may hold an unrelated file of this name, which must not be overwritten.
            self._may_overwrite = not content or bool(_CACHE_FILE_START.match(content))
            saved = json.loads(content)
            self._cache = saved["files"] if saved["format_version"] == FORMAT_VERSION else {}

    def describe(
        self, infos: dict[str, dict[str, Any]], known_digests: KnownDigests | None = None
    ) -> dict[str, FileDigest]:
        """Returns each file's size and digest by URL, given each URL's `files.info` in `infos`."""
        entries = {url: self._cache.get(_cache_key(url), [None]) for url in infos}
        uncached = [url for url, info in infos.items() if entries[url][0] != stamp_of(info)]
        cacheable = {url for url in uncached if _has_reliable_stamp(infos[url])}
        hashed = {url: entry for url in uncached if (entry := _known_digest(infos[url], known_digests or {}))}
        hashed |= _hash_files({url: infos[url]["size"] or 0 for url in uncached if url not in hashed})
        for url in uncached:
            entries[url] = [stamp_of(infos[url]), *hashed[url]]
            if url in cacheable:
                self._cache[_cache_key(url)] = entries[url]
                self._changed = True
        return {url: {"size": size, "digest": digest} for url, (_, digest, size) in entries.items()}

    def save(self) -> None:
        if self._changed and self._may_overwrite:
            self._changed = False
            with suppress(OSError):
                files.write_json(self.url, {"format_version": FORMAT_VERSION, "files": dict(self._cache)})


def _cache_key(url: str) -> str:
    return digest_of(url)[:24]


def _has_reliable_stamp(info: dict[str, Any]) -> bool:
    settled = "ino" not in info or time.time() - info["created"] > _SETTLED_SECONDS
    return settled and any(map(info.get, _STAMP_FIELDS))


def _known_digest(info: dict[str, Any], known_digests: KnownDigests) -> Hashed | None:
    digest, size = known_digests.get(files.stored_md5(info) or "", ("", 0))
    return (digest, size) if digest and size == info["size"] else None


def _hash_files(sizes: dict[str, int]) -> dict[str, Hashed]:
    """Hashes small files concurrently. Large files are hashed one at a time, with their blocks read concurrently."""
    small = [url for url, size in sizes.items() if size <= files.BLOCK_BYTES]
    max_workers = min(map(files.max_readers, small), default=1)
    hashed = dict(zip(small, thread_map(lambda url: _hash(_blocks(url, sizes[url])), small, max_workers), strict=True))
    return hashed | {url: _hash(_blocks(url, size)) for url, size in sizes.items() if url not in hashed}


def _blocks(url: str, size: int) -> Iterator[bytes]:
    if files.is_object_store(url):
        starts = range(0, size, files.BLOCK_BYTES)
        yield from thread_map(
            lambda start: files.read_bytes(url, start, min(start + files.BLOCK_BYTES, size)), starts, CONCURRENT_BLOCKS
        )
    else:
        with files.open_binary(url) as file:
            yield from iter(lambda: file.read(files.BLOCK_BYTES), b"")


def _hash(blocks: Iterator[bytes]) -> Hashed:
    digest = hashlib.sha256()
    size = 0
    for block in blocks:
        digest.update(block)
        size += len(block)
    return digest.hexdigest(), size
