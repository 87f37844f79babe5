"""The record of each run: its options, the artifacts that it needs, and how it ended."""

import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from functools import partial
from typing import Any

import psutil

from common import files
from common.errors import InputError
from common.migrations import RUN_VERSION, UNRECORDED_OUTCOME, upgrade_run
from common.parallel import thread_map
from flows.config.load import DEFAULT_PRESET, load_settings, nearest
from flows.config.request import LATEST
from flows.config.schema import Settings

HEARTBEAT_SECONDS = 20
# A run on another machine counts as dead once its record has not been updated for this long.
HEARTBEAT_TIMEOUT_SECONDS = 120
# The start time that the operating system reports for a process can shift when the clock is adjusted.
START_TIME_TOLERANCE_SECONDS = 5
# While a stage's progress is changing, the record is saved this often.
PROGRESS_SECONDS = 3
# The pause after a heartbeat on an object store. Google Cloud Storage allows one write per second to an object.
WRITE_GAP_SECONDS = 1
FINISHED = "finished"


@dataclass
class RunRecord:
    # The record's file name: the start time in nanoseconds, and a few random hex digits.
    name: str
    # Identifies the command: a hash of its stages, settings and paths. The text of the command is `command_line`.
    command: str
    host: str
    pid: int
    process_started: float
    ended: bool = False
    heartbeat: float = 0.0
    # The name of each stage's folder.
    artifacts: dict[str, str] = field(default_factory=dict)
    command_line: str = ""
    given_name: str = ""
    outcome: str = ""
    machines: int = 1
    # Empty if the run's options were not recorded.
    preset: str = ""
    # The settings that differ from the preset's.
    changed: dict[str, Any] = field(default_factory=dict)
    # The `--data` folder. Empty if the run used the sample, or used only files that its settings name.
    data: str = ""
    sample: bool = False
    in_sweep: bool = False
    # The location of each `--use` or `continue_from` artifact. A path inside the store is relative to the store.
    external: dict[str, str] = field(default_factory=dict)
    # The stages that were named on the command line.
    stages: list[str] = field(default_factory=list)
    # The settings of `compute` and `beam` that differ from the preset's.
    compute: dict[str, Any] = field(default_factory=dict)
    # The run's working directory, if known, and its `--store` option as the user typed it.
    directory: str = ""
    given_store: str = ""
    # The stages being built, each with its latest `done`, `total`, `unit` and `rate`, or {} before any progress.
    running: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def short_id(self) -> str:
        return self.name.rpartition("-")[2]

    @property
    def label(self) -> str:
        return self.given_name or self.short_id

    @property
    def started(self) -> datetime:
        return datetime.fromtimestamp(int(self.name.partition("-")[0]) / 1e9, UTC)

    @property
    def state(self) -> str:
        if self.is_live:
            return "running"
        return self.outcome or "interrupted"

    @property
    def has_finished(self) -> bool:
        return self.state in (FINISHED, UNRECORDED_OUTCOME)

    @property
    def is_live(self) -> bool:
        if self.ended:
            return False
        if self.host != socket.gethostname():
            return time.time() - self.heartbeat < HEARTBEAT_TIMEOUT_SECONDS
        return is_running(self.pid, self.process_started)

    def settings(self) -> Settings:
        changed = {key: tuple(value) if isinstance(value, list) else value for key, value in self.changed.items()}
        return load_settings(self.preset or DEFAULT_PRESET, None, []) | changed

    def folder(self, store: str, stage: str) -> str:
        path = self.external.get(stage) or f"{stage}/{self.artifacts[stage]}"
        return path if "://" in path or os.path.isabs(path) else f"{store}/{path}"


class RunRecorder:
    """Writes the record of a run in this process, and keeps it up to date from a background thread."""

    def __init__(self, store: str, command: str, **details: Any) -> None:
        self.name = f"{time.time_ns()}-{uuid.uuid4().hex[:6]}"
        self._url = f"{store}/runs/{self.name}.json"
        process = psutil.Process()
        self.record = RunRecord(self.name, command, socket.gethostname(), process.pid, process.create_time(), **details)
        self._change_lock = threading.Lock()
        self._write_lock = threading.RLock()
        self._ended = threading.Event()
        self._save()
        threading.Thread(target=self._write_heartbeats, daemon=True).start()

    def use(self, folders: dict[str, str]) -> None:
        """Records that the run needs these folders, by stage, so that `gc` keeps them."""
        names = {stage: files.name_of(folder) for stage, folder in folders.items()}
        with self._change_lock:
            self.record.artifacts = self.record.artifacts | names
        with self._write_lock:  # Another thread may have saved these names while this one waited for the lock.
            if self._saved_artifacts != self.record.artifacts:
                self._save()

    def set_progress(self, stage: str, progress: dict[str, Any] | None) -> None:
        """Sets a stage's progress, or clears it if `progress` is None. It is saved with the next write."""
        with self._change_lock:
            others = {name: other for name, other in self.record.running.items() if name != stage}
            self.record.running = others if progress is None else others | {stage: progress}

    def end(self, outcome: str = "interrupted") -> None:
        self._ended.set()
        self.record.ended = True
        self.record.outcome = outcome
        with suppress(Exception):  # If this write fails, the missing heartbeat shows that the run has ended.
            self._save()

    def _save(self) -> None:
        with self._write_lock:
            self.record.heartbeat = time.time()
            stored = asdict(self.record)
            files.write_json(self._url, {"format_version": RUN_VERSION, **stored})
            self._saved_artifacts = stored["artifacts"]
            self._saved_running = stored["running"]
            self._saved_at = time.monotonic()

    def _write_heartbeats(self) -> None:
        while not self._ended.wait(PROGRESS_SECONDS / 2):
            with self._write_lock, suppress(Exception):  # A failed write is retried at the next heartbeat.
                has_new_progress = self._saved_running != self.record.running
                if time.monotonic() - self._saved_at >= (PROGRESS_SECONDS if has_new_progress else HEARTBEAT_SECONDS):
                    self._save()
                    if files.is_object_store(self._url):
                        # Hold the lock while waiting, so that other threads cannot write the record during the gap.
                        self._ended.wait(WRITE_GAP_SECONDS)


def read_run(store: str, name: str) -> RunRecord | None:
    """Returns None if the record is missing or damaged."""
    url = f"{store}/runs/{name}.json"
    try:
        saved = upgrade_run(files.read_json(url), url)
        known = {part.name: saved[part.name] for part in fields(RunRecord)[1:] if part.name in saved}
        return RunRecord(name, **known)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def run_names(store: str) -> list[str]:
    """Returns the names of the runs' records, the oldest first."""
    return [
        name.removesuffix(".json") for name in files.listing(f"{store}/runs") if re.fullmatch(r"\d+-\w+\.json", name)
    ]


def read_runs(store: str) -> list[RunRecord]:
    """Returns the readable records, the oldest first."""
    records = thread_map(partial(read_run, store), run_names(store), files.max_readers(store))
    return [record for record in records if record]


def find_runs(store: str, name: str) -> list[RunRecord]:
    """Returns the runs with this name or id, the newest first. Resuming a run records a new run with the same name."""
    runs = read_runs(store)[::-1]
    if not runs:
        raise InputError(f"{store} has no runs. Check --store.")
    if matching := [run for run in runs if name in (run.given_name, run.short_id)]:
        return matching
    if name == LATEST:
        return runs[:1]
    meant = nearest(name, (run.label for run in runs))
    raise InputError(f"{store} has no run {name!r}. Did you mean {meant}? `storycloze runs` lists them.")


def is_run(store: str, name: str) -> bool:
    return any(name in (run.given_name, run.short_id, LATEST) for run in read_runs(store))


def is_running(pid: int, started: float) -> bool:
    """Returns whether a local process is alive. Its start time distinguishes it from a later one with the same pid."""
    try:
        process = psutil.Process(pid)
        is_same_process = abs(process.create_time() - started) < START_TIME_TOLERANCE_SECONDS
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
