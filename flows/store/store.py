"""The artifact store: `<stage>/<key>-<attempt>/`, complete once its manifest is written.

Nothing is renamed or overwritten, so the same code is safe on a disk and on an object store.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from common import files
from common.errors import InputError
from common.job import AUXILIARY_FOLDERS, CHECKSUMS, WORK
from flows.store.artifact import MANIFEST, Artifact, Manifest, read_artifact
from flows.store.digests import Digests, FileDigest, KnownDigests
from flows.store.keys import KEY_LENGTH
from flows.store.runs import read_run

CLAIMS = f"{WORK}/claims"
# The versions of the files, or the artifact, that an unfinished attempt was working from. The key alone does not say.
# Only a run with the same input stamp resumes that attempt.
INPUT_STAMP = f"{WORK}/basis"
# An unfinished training's recipe, and the adoptions behind its checkpoint.
RECIPE, ADOPTED = f"{WORK}/recipe.json", f"{WORK}/adopted.json"
_ATTEMPT = re.compile(rf"([0-9a-f]{{{KEY_LENGTH}}})-(\d+)")


def _is_output(name: str) -> bool:
    return (
        name != MANIFEST
        and name.partition("/")[0] not in (WORK, *AUXILIARY_FOLDERS)
        and not name.endswith(("/", files.PARTIAL))
    )


def _outputs(folder: str) -> dict[str, dict[str, Any]]:
    return {name: info for name, info in files.listing(folder).items() if _is_output(name)}


class Store:
    def __init__(self, url: str) -> None:
        self.url = files.absolute(url)
        self.digests = Digests(f"{self.url}/digests.json")

    def stages(self) -> list[str]:
        """Returns the names of the folders that may hold attempts."""
        return files.names_in(self.url)

    def attempts(self, stage: str, key: str | None = None) -> list[str]:
        """Returns the folders of a stage's attempts, for each key the newest first."""
        names = files.names_in(f"{self.url}/{stage}")
        matches = [match for match in map(_ATTEMPT.fullmatch, names) if match and key in (None, match[1])]
        return [f"{self.url}/{stage}/{match[0]}" for match in sorted(matches, key=lambda match: -int(match[2]))]

    def history(self, stage: str, key: str | None = None) -> Iterator[Artifact]:
        return filter(None, map(read_artifact, self.attempts(stage, key)))

    def find(self, stage: str, key: str) -> Artifact | None:
        """Returns the newest complete attempt whose outputs are intact."""
        return next((artifact for artifact in self.history(stage, key) if not self.integrity_error(artifact)), None)

    def integrity_error(self, artifact: Artifact) -> str | None:
        found, declared = _outputs(artifact.url), artifact.manifest.files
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

    def describe(self, folder: str) -> dict[str, FileDigest]:
        return self._described(folder, _outputs(folder))

    def _described(
        self, folder: str, found: dict[str, dict[str, Any]], known_digests: KnownDigests | None = None
    ) -> dict[str, FileDigest]:
        described = self.digests.describe({f"{folder}/{name}": info for name, info in found.items()}, known_digests)
        return dict(zip(found, described.values(), strict=True))

    def claim(self, stage: str, key: str, run: str, force: bool = False, input_stamp: str = "") -> str | None:
        """Returns a folder to build in: an abandoned one with the same input stamp, or else a new one.

        None while another run builds this key, or if one has just done so and `force` is false.
        """
        newest = next(iter(self.attempts(stage, key)), None)
        unfinished = newest and not files.exists(f"{newest}/{MANIFEST}")
        if newest and unfinished and self.owner(newest) not in (None, run):
            return None
        if newest and unfinished and _can_resume(newest, input_stamp):
            folder = newest
        elif not force and self.find(stage, key):
            return None
        else:
            folder = f"{self.url}/{stage}/{key}-{int(newest.rpartition('-')[2]) + 1 if newest else 1}"
        if not self.lock(folder, run):
            return None
        if input_stamp:
            files.write_bytes(f"{folder}/{INPUT_STAMP}", input_stamp.encode())
        return folder

    def invalidate(self, folder: str) -> None:
        """Keeps any run from resuming this unfinished attempt."""
        files.write_bytes(f"{folder}/{INPUT_STAMP}", b"invalid")

    def lock(self, folder: str, run: str) -> bool:
        """Returns whether the run holds the folder now: no other live run does, and it is not finished."""
        if files.exists(f"{folder}/{MANIFEST}"):
            return False
        claims = len(files.listing(f"{folder}/{CLAIMS}"))
        owner = self.owner(folder)
        if owner != run and (owner or not _create(f"{folder}/{CLAIMS}/{claims:04}", run)):
            return False
        return not files.exists(f"{folder}/{MANIFEST}")

    def unfinished(self, stage: str, key: str) -> str | None:
        """Returns the newest attempt, if it has no manifest."""
        newest = next(iter(self.attempts(stage, key)), None)
        return newest if newest and not files.exists(f"{newest}/{MANIFEST}") else None

    def owner(self, folder: str) -> str | None:
        """Returns the live run that is building in the folder."""
        claimants = self.claimants(folder)
        record = read_run(self.url, claimants[-1]) if claimants else None
        return record.name if record and record.is_live else None

    def claimants(self, folder: str) -> list[str]:
        """Returns the runs that have worked on an unfinished attempt, in order."""
        try:
            return [_claimant(f"{folder}/{CLAIMS}/{name}") for name in files.listing(f"{folder}/{CLAIMS}")]
        except FileNotFoundError:  # Its holder has just committed.
            return []

    def commit(self, folder: str, manifest: Manifest) -> Artifact:
        found = files.listing(folder)
        files.remove_files([f"{folder}/{name}" for name in found if name.endswith(files.PARTIAL)])
        known_digests: KnownDigests = {}
        for name in found:
            if name.startswith(CHECKSUMS) and name.endswith(".json"):
                known_digests |= files.read_json(f"{folder}/{name}")
        outputs = self._described(
            folder, {name: info for name, info in found.items() if _is_output(name)}, known_digests
        )
        manifest = replace(manifest, files=outputs)
        manifest.write(f"{folder}/{MANIFEST}")
        files.remove(f"{folder}/{WORK}")
        self.digests.save()
        return Artifact(folder, manifest)

    def open(self, url: str) -> Artifact:
        """Opens an artifact from anywhere. A bare folder, such as a published model, is taken as it is."""
        folder = files.absolute(url)
        if artifact := read_artifact(folder):
            if damage := self.integrity_error(artifact):
                raise InputError(
                    f"The artifact {folder} is damaged: {damage}. Copy it again, whole, or build it again."
                )
            return artifact
        if files.listing(f"{folder}/{CLAIMS}"):
            raise InputError(f"The artifact {folder} is not complete. Let its run finish first.")
        return Artifact(folder, Manifest(files=self.describe(folder)))


def _can_resume(folder: str, input_stamp: str) -> bool:
    names = [name for name in files.listing(folder) if not name.endswith(files.PARTIAL)]
    if INPUT_STAMP in names:
        return files.read_bytes(f"{folder}/{INPUT_STAMP}") == input_stamp.encode()
    if all(name.startswith(CLAIMS) for name in names):
        return True
    # Files with no claim are what `gc` has left of an artifact.
    return not input_stamp and any(name.startswith(CLAIMS) for name in names)


def _claimant(claim: str) -> str:
    for _ in range(10):
        if run := files.read_bytes(claim).decode(errors="replace"):
            return run
        time.sleep(0.1)  # A claim on a disk is empty for a moment after it is made.
    return ""


def _create(url: str, text: str) -> bool:
    """Returns whether this call made the file. Disks, S3 and GCS all let only one creator succeed."""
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
    except OSError:
        # S3 servers report a failed condition in several ways, and s3fs knows only Amazon's.
        if files.is_local(url) or not files.exists(url):
            raise
        return False
    return True
