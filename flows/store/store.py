"""The artifact store. Each attempt to build a stage has a folder, `<stage>/<key>-<attempt>/`.

A run claims the folder while it works there. The folder becomes a complete artifact once its manifest is written.

Nothing is renamed or overwritten, so the same code is safe on a disk and on an object store.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from common import files
from common.errors import InputError
from common.integrity import find_damage
from common.job import AUXILIARY_FOLDERS, CHECKSUMS, WORK
from flows.store.artifact import MANIFEST, Artifact, Manifest, read_artifact
from flows.store.digests import Digests, FileDigest, KnownDigests
from flows.store.keys import KEY_LENGTH
from flows.store.runs import read_run

CLAIMS = f"{WORK}/claims"
# The input stamp records which versions of the input files, or which source artifact, an unfinished attempt was
# reading. The cache key alone does not show that. Only a run with the same input stamp may resume the attempt.
INPUT_STAMP = f"{WORK}/basis"
# The recipe of an unfinished training attempt, and the adoptions that led to its checkpoint.
RECIPE = f"{WORK}/recipe.json"
ADOPTED = f"{WORK}/adopted.json"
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
        """Returns the folders of a stage's attempts, from the highest attempt number to the lowest."""
        names = files.names_in(f"{self.url}/{stage}")
        matches = [match for match in map(_ATTEMPT.fullmatch, names) if match and key in (None, match[1])]
        return [f"{self.url}/{stage}/{match[0]}" for match in sorted(matches, key=lambda match: -int(match[2]))]

    def history(self, stage: str, key: str | None = None) -> Iterator[Artifact]:
        return filter(None, map(read_artifact, self.attempts(stage, key)))

    def find(self, stage: str, key: str) -> Artifact | None:
        """Returns the newest complete attempt whose outputs are intact."""
        return next((artifact for artifact in self.history(stage, key) if not self.integrity_error(artifact)), None)

    def integrity_error(self, artifact: Artifact) -> str | None:
        """Returns how the artifact's files differ from its manifest, or None if they are intact."""
        present = _outputs(artifact.url)
        declared = artifact.manifest.files
        # Sizes are compared first, since that reads no file.
        sizes = {name: info["size"] for name, info in present.items()}
        damage = find_damage({name: entry["size"] for name, entry in declared.items()}, sizes.get)
        if not damage:
            described = self._describe_files(artifact.url, {name: present[name] for name in declared})
            damage = find_damage(declared, described.get)
        if damage:
            return f"{damage.name} is missing" if damage.is_missing else f"{damage.name} was altered"
        # An extra shard matters because later stages read every shard that they find.
        extra_shards = [name for name in present if name.endswith(".parquet") and name not in declared]
        return f"{extra_shards[0]} is not in the manifest" if extra_shards else None

    def describe(self, folder: str) -> dict[str, FileDigest]:
        """Returns the size and digest of each output file in the folder."""
        return self._describe_files(folder, _outputs(folder))

    def _describe_files(
        self, folder: str, infos: dict[str, dict[str, Any]], known_digests: KnownDigests | None = None
    ) -> dict[str, FileDigest]:
        described = self.digests.describe({f"{folder}/{name}": info for name, info in infos.items()}, known_digests)
        return dict(zip(infos, described.values(), strict=True))

    def claim(self, stage: str, key: str, run: str, force: bool = False, input_stamp: str = "") -> str | None:
        """Returns a folder to build in: an abandoned one with the same input stamp, or else a new one.

        Returns None while another run is building this key. Also returns None if the key has just been built, unless
        `force` is set.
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
            attempt = int(newest.rpartition("-")[2]) + 1 if newest else 1
            folder = f"{self.url}/{stage}/{key}-{attempt}"
        if not self.lock(folder, run):
            return None
        if input_stamp:
            files.write_bytes(f"{folder}/{INPUT_STAMP}", input_stamp.encode())
        return folder

    def invalidate(self, folder: str) -> None:
        """Keeps any run from resuming this unfinished attempt."""
        files.write_bytes(f"{folder}/{INPUT_STAMP}", b"invalid")

    def lock(self, folder: str, run: str) -> bool:
        """Tries to claim the folder for the run. Fails if the folder is finished, or another live run holds it."""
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
        except FileNotFoundError:  # The run that claimed the folder has just finished, and removed the claims.
            return []

    def commit(self, folder: str, manifest: Manifest) -> Artifact:
        """Hashes the folder's outputs and writes the manifest, which makes the folder a complete artifact."""
        listing = files.listing(folder)
        files.remove_files([f"{folder}/{name}" for name in listing if name.endswith(files.PARTIAL)])
        known_digests: KnownDigests = {}
        for name in listing:
            if name.startswith(CHECKSUMS) and name.endswith(".json"):
                known_digests |= files.read_json(f"{folder}/{name}")
        outputs = {name: info for name, info in listing.items() if _is_output(name)}
        manifest = replace(manifest, files=self._describe_files(folder, outputs, known_digests))
        manifest.write(f"{folder}/{MANIFEST}")
        files.remove(f"{folder}/{WORK}")
        self.digests.save()
        return Artifact(folder, manifest)

    def open(self, url: str) -> Artifact:
        """Opens an artifact at any URL. A folder with no manifest, such as a published model, is accepted as it is."""
        folder = files.absolute(url)
        if artifact := read_artifact(folder):
            if damage := self.integrity_error(artifact):
                raise InputError(
                    f"The artifact {folder} is damaged: {damage}. Copy the whole folder again, or rebuild it."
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
    # If a folder has files but no claim, they are leftovers of an artifact that `gc` removed, and cannot be resumed.
    return not input_stamp and any(name.startswith(CLAIMS) for name in names)


def _claimant(claim: str) -> str:
    for _ in range(10):
        if run := files.read_bytes(claim).decode(errors="replace"):
            return run
        time.sleep(0.1)  # On a local disk, a claim file is briefly empty after it is created.
    return ""


def _create(url: str, text: str) -> bool:
    """Returns whether this call created the file. Disks, S3 and GCS all let only one creator succeed."""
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
        # S3 servers report "already exists" in several ways, and s3fs recognises only Amazon's.
        if files.is_local(url) or not files.exists(url):
            raise
        return False
    return True
