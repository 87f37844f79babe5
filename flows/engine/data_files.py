"""Checks whether the data files that a user's code read have changed since it read them."""

from collections.abc import Iterable
from dataclasses import replace

from common import files
from flows.graph.stage import Stage
from flows.store.artifact import Artifact
from flows.store.store import Store
from flows.store.user_files import user_files
from model.user_code.reads import Read, digest_at


def with_current_digests(reads: Iterable[Read], stage: Stage, store: Store) -> list[Read]:
    def hash_file(path: str) -> str:
        return store.digests.describe({path: files.info(path)})[path]["digest"]

    reads = list(reads)
    paths = user_files(stage.code.classes) if reads else {}
    return [replace(read, digest=digest_at(read.path(paths), read.is_listing, hash_file)) for read in reads]


def changed_reads(reads: list[Read], stage: Stage, store: Store) -> list[str]:
    """Returns the names of the recorded files and folders whose content has changed."""
    current = with_current_digests(reads, stage, store)
    return [read.name for read, now in zip(reads, current, strict=True) if read != now]


def changed_files(reads: list[Read], stage: Stage, store: Store) -> list[str]:
    """Like `changed_reads`, but skips folders, because an unfinished stage may itself have added files to them."""
    return changed_reads([read for read in reads if not read.is_listing], stage, store)


def find_current(store: Store, stage: Stage, key: str) -> Artifact | None:
    """Returns the newest intact artifact with this key whose data files are unchanged."""
    for artifact in store.history(stage.name, key):
        if not changed_reads(artifact.manifest.reads, stage, store) and not store.integrity_error(artifact):
            return artifact
    return None
