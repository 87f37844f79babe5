"""`storycloze gc`: finds and removes the artifacts that only expired runs need.

A run expires through `--forget` or `--keep`. An unnamed run also expires once a later run of the same command has
finished. Two runs have the same command if they have the same stages, settings and paths.

A folder is removed only if an expired run of this store is known to have built it, and no unexpired run needs it.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from common import files, migrations
from common.errors import InputError
from common.job import AUXILIARY_FOLDERS, CHECKSUMS, WORK
from flows.store.artifact import MANIFEST, Artifact, read_artifact, read_manifest
from flows.store.runs import FINISHED, RunRecord, read_run, run_names
from flows.store.store import ADOPTED, CLAIMS, INPUT_STAMP, RECIPE, Store
from model.evaluation.results import METRICS_FILE
from model.user_code.reads import READS

# What the store itself writes into a stage's folder.
_BOOKKEEPING_FILES = (MANIFEST, INPUT_STAMP, RECIPE, ADOPTED, f"{CLAIMS}/*", f"{CHECKSUMS}/*", f"{READS}/*")
_PARTIAL_SUFFIX = re.compile(rf"\.[0-9a-f]{{8}}\{files.PARTIAL}$")


class Garbage(NamedTuple):
    stage: str
    folder: str
    reason: str
    # The files to remove.
    names: list[str]
    size: int
    # The files that stay, because storycloze did not write them.
    user_files: list[str]


def archived_path(store: str, stage: str, folder: str, name: str) -> str:
    """Returns where a removed artifact's manifest or metrics are kept, for `diff`."""
    return f"{store}/removed/{stage}/{files.name_of(folder)}.{name}"


@dataclass(frozen=True)
class GarbageCollector:
    store: Store
    # Returns the glob patterns of the files that a stage declares, given its name.
    outputs_of: Callable[[str], Sequence[str]]
    # If set, a run expires once this many other commands have finished since its command last ran. Named runs do not.
    keep: int | None = None
    # The ids of the runs given to `--forget`, which expire.
    forget: Sequence[str] = ()

    def find(self) -> list[Garbage]:
        """Returns the folders that can be removed, each with its reason. Nothing is removed."""
        # Folders are listed before runs are read. Otherwise a new run's folder could be listed without its record.
        attempts = [(stage, folder) for stage in self.store.stages() for folder in self.store.attempts(stage)]
        runs = self._read_runs()
        expired = self._expired(runs)
        garbage = [
            self._describe(stage, folder, reason)
            for stage, folder in attempts
            if (reason := self._removal_reason(stage, folder, runs, expired))
        ]
        self.store.digests.save()
        return garbage

    def remove(self, garbage: Garbage) -> bool:
        """Removes the folder's files. Returns False, and removes nothing, if a run has needed it since `find`."""
        stage = garbage.stage
        folder = garbage.folder
        names = garbage.names
        runs = self._read_runs()
        if not self._removal_reason(stage, folder, runs, self._expired(runs)):
            return False
        if MANIFEST not in names:
            self.store.invalidate(folder)
        if METRICS_FILE in names:
            files.copy(f"{folder}/{METRICS_FILE}", archived_path(self.store.url, stage, folder, METRICS_FILE))

        # The manifest shows which run built the folder. In an unfinished folder, the claims do. These files are removed
        # last, so that the next `gc` can finish an interrupted removal.
        removed_last = [MANIFEST] if MANIFEST in names else [INPUT_STAMP, CLAIMS]
        others = [name for name in names if not name.startswith(tuple(removed_last))]
        # Outputs are removed before auxiliary files, so that a half-removed artifact is detected as damaged.
        files.remove_files([f"{folder}/{name}" for name in others if not _is_auxiliary(name)])
        files.remove_files([f"{folder}/{name}" for name in others if _is_auxiliary(name)])
        # The manifest is archived only after the outputs are gone. An intact artifact with an archived manifest would
        # look as if the user had restored it.
        if MANIFEST in names:
            files.copy(f"{folder}/{MANIFEST}", archived_path(self.store.url, stage, folder, MANIFEST))
        for name in removed_last:
            files.remove(f"{folder}/{name}")
        if not files.listing(folder):
            files.remove(folder)
        return True

    def _read_runs(self) -> list[RunRecord]:
        runs = []
        for name in run_names(self.store.url):
            if not (run := read_run(self.store.url, name)):
                url = f"{self.store.url}/runs/{name}.json"
                raise InputError(
                    f"The run record {url} is damaged, so the artifacts that the run needs are unknown. "
                    "Restore or delete that file."
                )
            runs.append(run)
        return runs

    def _expired(self, runs: list[RunRecord]) -> dict[str, str]:
        """Returns the reason for each expired run, by its name."""
        expired = {}
        later_commands = _count_later_commands(runs)
        # By command, the latest run that finished and whose artifacts are all intact.
        successors: dict[str, RunRecord] = {}
        for run in reversed(runs):
            if run.is_live:
                continue
            if run.short_id in self.forget:
                expired[run.name] = f"its run {run.label} is dropped by --forget"
            elif self.keep is not None and later_commands[run.command] >= self.keep and not run.given_name:
                expired[run.name] = f"its run {run.label} is dropped by --keep {self.keep}"
            elif successor := successors.get(run.command):
                if not run.given_name:
                    state = "superseded" if run.outcome == FINISHED else "abandoned"
                    expired[run.name] = f"{state}: the later run {successor.label} finished the same command without it"
            elif run.outcome == FINISHED and self._is_intact(run):
                successors[run.command] = run
        return expired

    def _is_intact(self, run: RunRecord) -> bool:
        folders = (run.folder(self.store.url, stage) for stage in run.artifacts.keys() - run.external.keys())
        return all(artifact and not self.store.integrity_error(artifact) for artifact in map(read_artifact, folders))

    def _removal_reason(self, stage: str, folder: str, runs: list[RunRecord], expired: dict[str, str]) -> str | None:
        """Returns why the folder may be removed, or None if it must stay."""
        is_needed = any(_run_uses_folder(run, files.name_of(folder)) for run in runs if run.name not in expired)
        if is_needed or (files.is_local(folder) and os.path.islink(folder)):
            return None
        producers = self._producers(stage, folder, runs)
        return expired[producers[-1]] if producers and expired.keys() >= set(producers) else None

    def _producers(self, stage: str, folder: str, runs: list[RunRecord]) -> list[str]:
        """Returns the runs that built the folder. The list is empty for a folder that was copied in or restored."""
        if not files.exists(f"{folder}/{MANIFEST}"):
            return list(filter(None, self.store.claimants(folder)))
        artifact = read_artifact(folder)
        archived = archived_path(self.store.url, stage, folder, MANIFEST)
        if not artifact or (read_manifest(archived) == artifact.manifest and not self.store.integrity_error(artifact)):
            return []
        if artifact.manifest.run:
            return [artifact.manifest.run]
        first_release_runs = (run for run in runs if migrations.is_first_release_run(run.preset))
        return [run.name for run in first_release_runs if run.artifacts.get(stage) == files.name_of(folder)]

    def _describe(self, stage: str, folder: str, reason: str) -> Garbage:
        artifact = read_artifact(folder)
        listing = files.listing(folder)
        patterns = [*self.outputs_of(stage), *_BOOKKEEPING_FILES]
        removable = [
            name
            for name in listing
            if _is_written_by_storycloze(name, artifact, patterns) and not _path_has_symlink(folder, name)
        ]
        size = sum(listing[name]["size"] for name in removable)
        return Garbage(stage, folder, reason, removable, size, sorted(listing.keys() - set(removable)))


def _count_later_commands(runs: list[RunRecord]) -> dict[str, int]:
    """Returns, for each command, how many other commands have finished since that command's latest run."""
    counts: dict[str, int] = {}
    finished_commands: set[str] = set()
    for run in reversed(runs):
        counts.setdefault(run.command, len(finished_commands))
        if run.has_finished:
            finished_commands.add(run.command)
    return counts


def _run_uses_folder(run: RunRecord, folder_name: str) -> bool:
    """Returns whether the run uses the folder as the output of any stage, or uses one of its subfolders."""
    if folder_name in run.artifacts.values():
        return True
    return any(folder_name in path.split("/") for path in run.external.values())


def _is_auxiliary(name: str) -> bool:
    return name.partition("/")[0] in (WORK, *AUXILIARY_FOLDERS)


def _is_written_by_storycloze(name: str, artifact: Artifact | None, patterns: list[str]) -> bool:
    if artifact and name != MANIFEST and not _is_auxiliary(name):
        return name in artifact.manifest.files
    return any(fnmatchcase(_PARTIAL_SUFFIX.sub("", name), pattern) for pattern in patterns)


def _path_has_symlink(folder: str, name: str) -> bool:
    return files.is_local(folder) and os.path.realpath(f"{folder}/{name}") != f"{os.path.realpath(folder)}/{name}"
