"""Records the data files that a user's code reads while a stage runs.

These files are known only after the code has run, so they cannot be part of a cache key. The stage writes the record to
its work folder, and the launcher moves the record into the manifest. The artifact is stale as soon as a recorded file
changes.
"""

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from common import files
from common.file_access import FileAccess, is_called_by_user, is_installed, is_library_state, is_within
from common.job import WORK, Job
from common.user_code import UserFiles

# Where the records are kept, within an attempt's output folder. An attempt is one run of a stage. Each of its processes
# writes one JSON file here.
READS = f"{WORK}/reads"
# Stands in for the hash of a file that the code looked for and did not find.
ABSENT = "absent"


@dataclass(frozen=True, order=True)
class Read:
    """A file that the user's code read, or a folder that it listed."""

    # A relative path. It ends with a slash for a folder that the code listed.
    name: str
    # If this is `net.py`, then `name` is relative to the folder of the user's `net.py`, so the project can be moved.
    # If this is empty, `name` is relative to the working folder.
    beside: str
    digest: str

    @property
    def is_listing(self) -> bool:
        return self.name.endswith("/")

    def path(self, user_files: UserFiles, working_folder: str = ".") -> str:
        start = os.path.dirname(user_files[self.beside]) if self.beside in user_files else working_folder
        return os.path.abspath(os.path.join(start, self.name))


def digest_at(path: str, is_listing: bool, hash_file: Callable[[str], str] = files.sha256) -> str:
    """Returns the SHA-256 hash of a file's content, or of the names in a folder."""
    if is_listing and os.path.isdir(path):
        names = sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__")))
        return hashlib.sha256(repr(names).encode()).hexdigest()
    return hash_file(path) if os.path.isfile(path) else ABSENT


def record_names(attempt: str) -> set[str]:
    return {name for name in files.names_in(f"{attempt}/{READS}") if name.endswith(".json")}


def recorded_reads(attempt: str, ignored: Collection[str] = ()) -> list[Read]:
    """Returns the reads that are recorded in an attempt's folder. Skips the JSON files that `ignored` names."""
    names = record_names(attempt).difference(ignored)
    return sorted({Read(**read) for name in names for read in files.read_json(f"{attempt}/{READS}/{name}")})


def record_reads(attempt: str, name: str, reads: Iterable[Read]) -> None:
    files.write_json(f"{attempt}/{READS}/{name}.json", list(map(asdict, reads)))


class Recorder:
    """Records the input files of a user's code. A file that the code itself changes, such as a log, is an output."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._name = uuid.uuid4().hex
        self.working_folder = os.getcwd()
        self._started = time.time()
        self._earlier_reads = recorded_reads(job.output) if job.output else []
        # Paths below are absolute. A stamp is a file's size and modification time when it was first read.
        self._inputs: dict[str, Read] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._outputs: set[str] = set()
        # The inputs that the code may be writing.
        self._possibly_written: set[str] = set()
        # Files that are recorded only because an option names them. No Python code has opened them yet.
        self._unopened_option_files: set[str] = set()
        self._saved: list[Read] = []

    def observe(self, class_file: str, access: FileAccess) -> None:
        """Records an access that the class in `class_file`, or a library that the class called, is about to make."""
        path = os.path.abspath(access.path)
        if path in self._outputs or is_installed(path) or self._is_artifact(path):
            return
        if access.lists:
            if f"{path}/" not in self._inputs and is_called_by_user():
                self._inputs[f"{path}/"] = self._describe(access.path, class_file, is_listing=True)
            return
        if path in self._unopened_option_files:  # This access shows whether the file is an input or an output.
            self._forget(path)
        if path not in self._inputs:
            if not access.reads:
                self._outputs.add(path)
            elif self._is_data(path, class_file):
                self._add_input(access.path, class_file)
        if access.writes and path in self._inputs:
            self._possibly_written.add(path)

    def add_option(self, class_file: str, path: str) -> None:
        """Records the file that an option names, in case native code opens it. The file may be an output."""
        absolute = os.path.abspath(path)
        if absolute not in self._inputs and absolute not in self._outputs and not self._is_artifact(absolute):
            self._add_input(path, class_file)
            self._possibly_written.add(absolute)
            self._unopened_option_files.add(absolute)

    def is_for(self, user_files: UserFiles) -> bool:
        return user_files == self._job.user_files

    def reads(self) -> list[Read]:
        """Returns the inputs so far, including any that an earlier process recorded in the same output folder."""
        self._move_changed_inputs_to_outputs()
        earlier = [read for read in self._earlier_reads if self.path_of(read) not in self._outputs]
        return sorted({*earlier, *self._inputs.values()})

    def outputs(self) -> set[str]:
        """Returns the paths of the files that the code has written."""
        self._move_changed_inputs_to_outputs()
        return set(self._outputs)

    def path_of(self, read: Read) -> str:
        return read.path(self._job.user_files, self.working_folder)

    def save(self) -> None:
        """Writes the record of the files that have been read.

        This is called whenever the user's code returns, so the record lists every file that a checkpoint depends on.
        """
        if self._job.output and (reads := self.reads()) != self._saved:
            record_reads(self._job.output, self._name, reads)
            self._saved = reads

    def _move_changed_inputs_to_outputs(self) -> None:
        changed = [path for path in self._possibly_written if _stamp(path) != self._stamps[path]]
        for path in changed:
            self._forget(path)
            self._outputs.add(path)

    def _is_artifact(self, path: str) -> bool:
        folders = filter(None, [*self._job.inputs.values(), self._job.output])
        return any(is_within(path, folder) for folder in folders)

    def _is_data(self, path: str, class_file: str) -> bool:
        """Returns whether to record the file as an input.

        Libraries probe for files and keep caches. So a missing file, or a file in a cache or configuration folder,
        counts only if the user's own code opens it.
        """
        if not os.path.isfile(path):
            return not os.path.exists(path) and is_called_by_user()
        return not is_library_state(path, self._job.user_files[class_file]) or is_called_by_user()

    def _add_input(self, path: str, class_file: str) -> None:
        absolute = os.path.abspath(path)
        self._stamps[absolute] = _stamp(path)
        self._inputs[absolute] = self._describe(path, class_file)
        # Watch a file that appeared during the stage for changes. It may be a temporary file that native code wrote.
        if os.path.exists(path) and os.stat(path).st_ctime > self._started:
            self._possibly_written.add(absolute)

    def _forget(self, path: str) -> None:
        del self._inputs[path]
        self._possibly_written.discard(path)
        self._unopened_option_files.discard(path)

    def _describe(self, path: str, class_file: str, is_listing: bool = False) -> Read:
        beside = class_file if os.path.isabs(path) else ""
        start = os.path.dirname(self._job.user_files[class_file]) if beside else self.working_folder
        name = os.path.relpath(path, start) + ("/" if is_listing else "")
        return Read(name, beside, digest_at(path, is_listing))


def _stamp(path: str) -> tuple[int, int] | None:
    status = os.stat(path) if os.path.exists(path) else None
    return (status.st_size, status.st_mtime_ns) if status else None


_recorder: Recorder | None = None


@contextmanager
def recording(job: Job) -> Iterator[Recorder | None]:
    """Makes each user class that is loaded within the block record the files that it reads.

    Yields the recorder, or None if the job has no user code.
    """
    global _recorder
    _recorder = Recorder(job) if job.user_files else None
    try:
        yield _recorder
    finally:
        _recorder = None


def current_recorder() -> Recorder | None:
    return _recorder
