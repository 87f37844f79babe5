"""An artifact is a stage's output folder, with a manifest that records its files and how they were built."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypedDict

from common import files
from common.job import DROPPED, PROVENANCE_FILES, Counts
from common.migrations import MANIFEST_VERSION, upgrade_manifest
from flows.store.digests import FileDigest, digest_of
from flows.store.keys import Recipe
from model.user_code.reads import Read

MANIFEST = "manifest.json"


class Timings(TypedDict):
    finished: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Manifest(Recipe):
    # Empty for a folder that no stage made, such as a published model.
    stage: str = ""
    run: str = ""
    runner: str = ""
    # Whether the run used the bundled sample.
    sample: bool = False
    counts: Counts = field(default_factory=dict)
    timings: Timings = field(default_factory=lambda: Timings(finished="", seconds=0))
    # `storycloze adopt` reuses an artifact after a code or library change. Each entry records one adoption: the
    # source folder, the time, and what had changed.
    adopted: list[dict[str, Any]] = field(default_factory=list)
    # The data files that a user's code read.
    reads: list[Read] = field(default_factory=list)
    files: dict[str, FileDigest] = field(default_factory=dict)

    def write(self, url: str) -> None:
        files.write_json(url, {"format_version": MANIFEST_VERSION, "key": self.key, **asdict(self)})


@dataclass(frozen=True)
class Artifact:
    url: str
    manifest: Manifest

    @property
    def size(self) -> int:
        return sum(entry["size"] for entry in self.manifest.files.values())

    def digest(self, file: str = "") -> str:
        """Returns the hash of the outputs, or only of `file` if it is given. A missing `file` gives "absent".

        The files that only record where text came from, or which text was dropped, do not count as outputs here.
        """
        excluded = (*PROVENANCE_FILES, DROPPED)
        outputs = {name: entry["digest"] for name, entry in self.manifest.files.items() if name not in excluded}
        return outputs.get(file, "absent") if file else digest_of(outputs)


def read_manifest(url: str) -> Manifest | None:
    """Returns None if the file is missing or damaged."""
    try:
        stored = upgrade_manifest(files.read_json(url), url)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return None
    if not stored.keys() >= {"files", "settings", "counts"}:
        return None
    stored |= {"reads": [Read(**read) for read in stored.get("reads", [])]}
    return Manifest(**{part.name: stored[part.name] for part in fields(Manifest) if part.name in stored})


def read_artifact(folder: str) -> Artifact | None:
    manifest = read_manifest(f"{folder}/{MANIFEST}")
    return Artifact(folder, manifest) if manifest else None
