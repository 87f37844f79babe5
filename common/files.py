"""File access by path or URL, through fsspec."""

import base64
import hashlib
import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from common.errors import InputError
from common.parallel import MAX_WORKERS, for_each

# The suffix of a file that is still being written.
PARTIAL = ".partial"
# The size of each read from an object store. By default, s3fs fetches 50 MB to read a file's first bytes.
BLOCK_BYTES = 2**22
_GCS = ("gs://", "gcs://")
# GCS rejects more than one write per second to the same object.
GCS_REWRITE_SECONDS = 1.1
# For each GCS URL, the earliest time at which the object may be written again.
_next_write: dict[str, float] = {}
_next_write_lock = threading.Lock()


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Returns the URL's file system, and the path within that file system."""
    if "://" not in url:
        return LocalFileSystem(), make_path_posix(url).rstrip("/") or "/"
    # Turn off the cache of listings, which would become stale when other processes write to the same store.
    options: dict[str, Any] = {"use_listings_cache": False} if is_object_store(url) else {}
    if url.startswith("s3://"):
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": MAX_WORKERS, **configured}
    if url.startswith(_GCS):
        _import_gcsfs()
        if os.environ.get("STORAGE_EMULATOR_HOST"):
            options["token"] = "anon"
    try:
        return fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot open {url}: {error}. For s3:// URLs install the extra `s3`, and for gs:// URLs the extra `gcp`."
        ) from None


@cache
def _import_gcsfs() -> None:
    """Imports gcsfs with its experimental gRPC support turned off.

    Only GCS's zonal buckets need gRPC, and it is untested because there is no emulator for it.
    """
    variable = "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"
    if variable not in os.environ:
        os.environ[variable] = "false"
        with suppress(ImportError):
            import_module("gcsfs")
        os.environ.pop(variable, None)


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith(("file://", "local://"))


def is_object_store(url: str) -> bool:
    return url.startswith(("s3://", *_GCS))


def max_readers(url: str) -> int:
    """Returns how many files to read at once.

    Only an object store is read concurrently. A disk would gain little, and a web server limits its connections.
    """
    return MAX_WORKERS // 2 if is_object_store(url) else 1


def absolute(url: str) -> str:
    return locate(url)[1] if is_local(url) else url.rstrip("/")


def name_of(url: str) -> str:
    return url.partition("?")[0].rstrip("/").rpartition("/")[2] if "://" in url else os.path.basename(url)


def open_binary(url: str) -> BinaryIO:
    filesystem, path = locate(url)
    if url.startswith(("http://", "https://")) and not _supports_range_requests(url):
        stream = filesystem.open(path, "rb", block_size=0)
        stream.seekable = lambda: False
        return stream
    return filesystem.open(path, "rb", block_size=BLOCK_BYTES if is_object_store(url) else None)


@cache
def _supports_range_requests(url: str) -> bool:
    filesystem, path = locate(url)
    with filesystem.open(path, "rb", cache_type="none") as file:
        try:
            file.seek(1)
            file.read(1)
        except ValueError:
            return False
    return True


def exists(url: str) -> bool:
    filesystem, path = locate(url)
    return filesystem.exists(path)


def is_file(url: str) -> bool:
    return exists(url) and info(url)["type"] != "directory"


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    filesystem, path = locate(url)
    return filesystem.cat_file(path, start=start, end=end)


def sha256(url: str) -> str:
    with open_binary(url) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def write_bytes(url: str, data: bytes) -> None:
    """Writes the file atomically."""
    filesystem, path = locate(url)
    if is_local(url):
        _write_atomic(path, lambda partial: partial.write_bytes(data))
    else:
        _wait_to_rewrite(url)
        filesystem.pipe_file(path, data)


def _wait_to_rewrite(url: str) -> None:
    if url.startswith(_GCS):
        with _next_write_lock:
            write_time = max(time.monotonic(), _next_write.get(url, 0))
            _next_write[url] = write_time + GCS_REWRITE_SECONDS
        time.sleep(max(write_time - time.monotonic(), 0))


def copy(source: str, target: str) -> None:
    """Copies a file atomically. The source must be local, or on the same file system as the target."""
    _, source_path = locate(source)
    filesystem, target_path = locate(target)
    if is_local(target):
        _write_atomic(target_path, lambda partial: shutil.copyfile(source_path, partial))
    elif is_local(source):
        _wait_to_rewrite(target)
        filesystem.put_file(source_path, target_path)
    else:
        filesystem.cp_file(source_path, target_path)


def _write_atomic(path: str, write: Callable[[Path], object]) -> None:
    partial = Path(f"{path}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        write(partial)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, path) from None


def read_json(url: str) -> Any:
    return json.loads(read_bytes(url))


def write_json(url: str, value: Any) -> None:
    write_bytes(url, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def info(url: str) -> dict[str, Any]:
    """Returns a file's metadata. Follows symlinks, because editing a file does not update a link's timestamps."""
    filesystem, path = locate(url)
    metadata = filesystem.info(path)
    return filesystem.info(os.path.realpath(path)) if metadata.get("islink") else metadata


def stored_md5(metadata: dict[str, Any]) -> str | None:
    """Returns the checksum that an object store keeps for a file. An ETag is usually, but not always, an MD5 hash."""
    if "md5Hash" in metadata:
        return base64.b64decode(metadata["md5Hash"]).hex()
    return metadata.get("ETag", "").strip('"') or None


def names_in(folder: str) -> list[str]:
    """Lists a folder's files and subfolders. Unlike `listing`, this does not read their metadata."""
    filesystem, path = locate(folder)
    try:
        return sorted(name_of(name.rstrip("/")) for name in filesystem.ls(path, detail=False))
    except (FileNotFoundError, NotADirectoryError):
        return []


def listing(folder: str) -> dict[str, dict[str, Any]]:
    """Returns the metadata of every file below the folder, keyed and sorted by relative path."""
    filesystem, path = locate(folder)
    root = path.rstrip("/") + "/"
    by_path = dict(_local_files(path)) if is_local(folder) else filesystem.find(path, detail=True)
    return {name.removeprefix(root): by_path[name] for name in sorted(by_path) if name.startswith(root)}


def _local_files(folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Walks a local folder. Unlike fsspec's own walk, this follows symlinks."""
    for parent, _, names in os.walk(folder, followlinks=True):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(FileNotFoundError):  # Another process has just removed it.
                yield path, info(path)


def parquet_files(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in listing(folder) if name.endswith(".parquet")]


def remove(url: str) -> None:
    """Removes a file or a folder, if it exists."""
    filesystem, path = locate(url)
    if not is_local(url):
        remove_files([filesystem.unstrip_protocol(name) for name in filesystem.find(path)])
    elif filesystem.exists(path):
        filesystem.rm(path, recursive=True)


def remove_files(urls: list[str]) -> None:
    """Removes files concurrently, one request per file, because some S3 and GCS clones lack batch deletion."""
    for_each(_remove_file, urls)


def _remove_file(url: str) -> None:
    filesystem, path = locate(url)
    with suppress(FileNotFoundError):
        filesystem.rm_file(path)
