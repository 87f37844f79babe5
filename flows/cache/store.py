"""The artifact store: `<stage>/<key>-<attempt>/`, complete once its manifest is written.

Nothing is renamed or overwritten, so the same code is safe on a disk and on an object store.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from common import files
from common.errors import InputError, check_version
from common.job import CHECKSUMS, EXTRAS, NAMING_FILES, WORK
from flows.cache.digests import Digests, Vouched, digest_of
from flows.cache.recipes import KEY_LENGTH
from flows.cache.runs import read_run

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CLAIMS = f"{WORK}/claims"
# Says what an unfinished attempt's work was made from, where the key alone does not: certain versions of files, or
# another artifact. Only a run with the same basis goes on with that work, and "spoiled" is no run's.
BASIS = f"{WORK}/basis"
# An unfinished training's recipe, and the adoptions behind its checkpoint.
RECIPE, ADOPTED = f"{WORK}/recipe.json", f"{WORK}/adopted.json"
_ATTEMPT = re.compile(rf"([0-9a-f]{{{KEY_LENGTH}}})-(\d+)")


@dataclass(frozen=True)
class Artifact:
    url: str
    manifest: dict[str, Any]

    @property
    def size(self) -> int:
        return sum(entry["size"] for entry in self.manifest["files"].values())

    def digest(self, file: str = "") -> str:
        """Of one output, which need not be there, or of its whole content."""
        outputs = {name: entry["digest"] for name, entry in self.manifest["files"].items() if name not in NAMING_FILES}
        return outputs.get(file, "absent") if file else digest_of(outputs)


def read_artifact(folder: str) -> Artifact | None:
    """None unless the folder has a manifest that can be read."""
    try:
        manifest = files.read_json(f"{folder}/{MANIFEST}")
        check_version(manifest["format_version"], FORMAT_VERSION, f"{folder}/{MANIFEST}")
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    return Artifact(folder, manifest) if manifest.keys() >= {"files", "settings", "counts"} else None


def _is_output(name: str) -> bool:
    return (
        name != MANIFEST and name.partition("/")[0] not in (WORK, *EXTRAS) and not name.endswith(("/", files.PARTIAL))
    )


def _outputs(folder: str) -> dict[str, dict[str, Any]]:
    return {name: info for name, info in files.listing(folder).items() if _is_output(name)}


class Store:
    def __init__(self, url: str) -> None:
        self.url = files.absolute(url)
        self.digests = Digests(f"{self.url}/digests.json")

    def stages(self) -> list[str]:
        """The names of the folders that may hold attempts."""
        return files.names_in(self.url)

    def attempts(self, stage: str, key: str | None = None) -> list[str]:
        """The folders of a stage's attempts, for each key the newest first."""
        names = files.names_in(f"{self.url}/{stage}")
        matches = [match for match in map(_ATTEMPT.fullmatch, names) if match and key in (None, match[1])]
        return [f"{self.url}/{stage}/{match[0]}" for match in sorted(matches, key=lambda match: -int(match[2]))]

    def history(self, stage: str, key: str | None = None) -> Iterator[Artifact]:
        return filter(None, map(read_artifact, self.attempts(stage, key)))

    def find(self, stage: str, key: str) -> Artifact | None:
        """The newest complete attempt whose outputs are intact."""
        return next((artifact for artifact in self.history(stage, key) if not self.damage(artifact)), None)

    def damage(self, artifact: Artifact) -> str | None:
        found, declared = _outputs(artifact.url), artifact.manifest["files"]
        for name, entry in declared.items():
            if name not in found:
                return f"{name} is missing"
            if found[name]["size"] != entry["size"]:
                return f"{name} was altered"
        for name, entry in self._described(artifact.url, {name: found[name] for name in declared}).items():
            if entry != declared[name]:
                return f"{name} was altered"
        # Later stages read every shard that they find.
        return next(
            (f"{name} does not belong" for name in found if name.endswith(".parquet") and name not in declared),
            None,
        )

    def describe(self, folder: str) -> dict[str, dict[str, Any]]:
        return self._described(folder, _outputs(folder))

    def _described(
        self, folder: str, found: dict[str, dict[str, Any]], vouched: Vouched | None = None
    ) -> dict[str, dict[str, Any]]:
        described = self.digests.describe({f"{folder}/{name}": info for name, info in found.items()}, vouched)
        return dict(zip(found, described.values(), strict=True))

    def claim(self, stage: str, key: str, run: str, again: bool = False, basis: str = "") -> str | None:
        """A folder to build in, an abandoned one if there is any with this basis.

        None while another run builds this key, or if one has just done so and it is not wanted again.
        """
        newest = next(iter(self.attempts(stage, key)), None)
        unfinished = newest and not files.exists(f"{newest}/{MANIFEST}")
        if newest and unfinished and self.owner(newest) not in (None, run):
            return None
        if newest and unfinished and _may_go_on(newest, basis):
            folder = newest
        elif not again and self.find(stage, key):
            return None
        else:
            folder = f"{self.url}/{stage}/{key}-{int(newest.rpartition('-')[2]) + 1 if newest else 1}"
        if not self.take(folder, run):
            return None
        if basis:
            files.write_bytes(f"{folder}/{BASIS}", basis.encode())
        return folder

    def spoil(self, folder: str) -> None:
        """No run will go on with this unfinished attempt."""
        files.write_bytes(f"{folder}/{BASIS}", b"spoiled")

    def take(self, folder: str, run: str) -> bool:
        """Whether the run holds the folder now: no other live run does, and it is not finished."""
        if files.exists(f"{folder}/{MANIFEST}"):
            return False
        claims = len(files.listing(f"{folder}/{CLAIMS}"))
        owner = self.owner(folder)
        if owner != run and (owner or not _create(f"{folder}/{CLAIMS}/{claims:04}", run)):
            return False
        return not files.exists(f"{folder}/{MANIFEST}")

    def unfinished(self, stage: str, key: str) -> str | None:
        """The newest attempt, if it has no manifest."""
        newest = next(iter(self.attempts(stage, key)), None)
        return newest if newest and not files.exists(f"{newest}/{MANIFEST}") else None

    def owner(self, folder: str) -> str | None:
        """The live run that is building in the folder."""
        claimants = self.claimants(folder)
        record = read_run(self.url, claimants[-1]) if claimants else None
        return record.name if record and record.is_live else None

    def claimants(self, folder: str) -> list[str]:
        """The runs that have worked on an unfinished attempt, in order."""
        try:
            return [_claimant(f"{folder}/{CLAIMS}/{name}") for name in files.listing(f"{folder}/{CLAIMS}")]
        except FileNotFoundError:  # Its holder has just committed.
            return []

    def commit(self, folder: str, manifest: dict[str, Any]) -> Artifact:
        found = files.listing(folder)
        files.remove_files([f"{folder}/{name}" for name in found if name.endswith(files.PARTIAL)])
        vouched: Vouched = {}
        for name in found:
            if name.startswith(CHECKSUMS) and name.endswith(".json"):
                vouched |= files.read_json(f"{folder}/{name}")
        outputs = self._described(folder, {name: info for name, info in found.items() if _is_output(name)}, vouched)
        manifest = {"format_version": FORMAT_VERSION, **manifest, "files": outputs}
        files.write_json(f"{folder}/{MANIFEST}", manifest)
        files.remove(f"{folder}/{WORK}")
        self.digests.save()
        return Artifact(folder, manifest)

    def open(self, url: str) -> Artifact:
        """An artifact from anywhere. A bare folder, such as a published model, is taken as it is."""
        folder = files.absolute(url)
        if artifact := read_artifact(folder):
            if damage := self.damage(artifact):
                raise InputError(
                    f"The artifact {folder} is damaged: {damage}. Copy it again, whole, or build it again."
                )
            return artifact
        if files.listing(f"{folder}/{CLAIMS}"):
            raise InputError(f"The artifact {folder} is not complete. Let its run finish first.")
        return Artifact(folder, {"files": self.describe(folder), "settings": {}, "counts": {}})


def _may_go_on(folder: str, basis: str) -> bool:
    names = [name for name in files.listing(folder) if not name.endswith(files.PARTIAL)]
    if BASIS in names:
        return files.read_bytes(f"{folder}/{BASIS}") == basis.encode()
    if all(name.startswith(CLAIMS) for name in names):
        return True
    # Files with no claim are what `gc` has left of an artifact.
    return not basis and any(name.startswith(CLAIMS) for name in names)


def _claimant(claim: str) -> str:
    for _ in range(10):
        if run := files.read_bytes(claim).decode(errors="replace"):
            return run
        time.sleep(0.1)  # A claim on a disk is empty for a moment after it is made.
    return ""


def _create(url: str, text: str) -> bool:
    """Whether this call made the file. Disks, S3 and GCS all let only one creator succeed."""
    filesystem, path = files.locate(url)
    try:
        if files.is_local(url):
            filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
            with filesystem.open(path, "xb") as file:
                file.write(text.encode())
        else:
            filesystem.pipe_file(path, text.encode(), mode="create")
    except FileExistsError:
        return False
    return True
