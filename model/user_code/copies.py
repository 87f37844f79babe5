"""Reads and restores the copy of a user's code and data files that is saved in a model folder.

The copy keeps the files' locations relative to each other and to the working folder, so the code finds its data as it
did in the user's project.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from common import files
from common.errors import InputError
from common.file_access import FileAccess, observe
from common.migrations import upgrade_code_copy

INDEX_FILE = "code.json"
# The subfolder of a model folder that holds the copied files.
TREE = "code"
# For a data file above this size, the store records only the path, because every stage would hold a separate copy.
# An export does copy the file.
MAX_STORED_BYTES = 100 * 10**6


@dataclass(frozen=True)
class DataFile:
    """A data file that the user's code read. The field names are stored in `code.json`."""

    # The file's path within the model folder.
    place: str
    # The SHA-256 hash of the content. Empty for a credentials file.
    digest: str
    # Where the original is, if the model folder has no copy.
    source: str = ""
    # A credentials file is never copied, and its content may change.
    is_secret: bool = False


@dataclass(frozen=True)
class CodeCopy:
    """The content of `code.json`. Every path in it, except a file's source, is relative to the model folder."""

    # The path of the copy of each Python file (the class's file and its modules), keyed by its name in `UserFiles`.
    code: dict[str, str]
    data: list[DataFile] = field(default_factory=list)
    # The folder to run the copied code in, so that its relative paths still work. Empty if it uses none.
    working_folder: str = ""
    # For each option that held an absolute path: maps the option's dotted name to the path of the copy.
    options: dict[str, str] = field(default_factory=dict)

    def write(self, folder: str) -> None:
        files.write_json(f"{folder}/{INDEX_FILE}", asdict(self))


def read_code_copy(folder: str) -> CodeCopy | None:
    """Returns the index of a folder's copy of a user's code, or None if the folder has no copy."""
    url = f"{folder}/{INDEX_FILE}"
    stored: dict[str, Any] | None = files.read_json(url) if files.exists(url) else upgrade_code_copy(folder)
    if not stored:
        return None
    return replace(CodeCopy(**stored), data=[DataFile(**file) for file in stored["data"]])


def transfer(copy: CodeCopy, folder: str, target: str, self_contained: bool) -> None:
    """Copies the code and data from `folder` to `target`. With `self_contained`, the large files are copied too."""
    for stored_path in copy.code.values():
        files.write_bytes(f"{target}/{stored_path}", files.read_bytes(f"{folder}/{stored_path}"))
    for file in copy.data:
        if not file.source and not file.is_secret:
            files.write_bytes(f"{target}/{file.place}", files.read_bytes(f"{folder}/{file.place}"))
        elif self_contained and not file.is_secret:
            files.copy(_unchanged_source(file), f"{target}/{file.place}")
    data = [replace(file, source="") for file in copy.data] if self_contained else copy.data
    replace(copy, data=data).write(target)


def _unchanged_source(file: DataFile) -> str:
    if not os.path.isfile(file.source) or files.sha256(file.source) != file.digest:
        raise InputError(
            f"{file.source} is missing or has changed since this system was built, and the store has no copy of it. "
            "Restore the file, or run the system's evaluation again."
        )
    return os.path.abspath(file.source)


class RestoredProject:
    """A temporary folder in which stored code runs. It holds symbolic links to the stored files.

    Files that the code creates are written to this temporary folder, and so stay out of the model folder.
    """

    def __init__(self, copy: CodeCopy, folder: str) -> None:
        self._copy = copy
        self._temporary = tempfile.TemporaryDirectory(prefix="storycloze-")
        self._root = os.path.realpath(self._temporary.name)
        for stored_path in copy.code.values():
            self._restore(stored_path, f"{folder}/{stored_path}")
        for file in copy.data:
            if file.is_secret:
                self._restore(file.place, file.source or files.name_of(file.place))
            else:
                self._restore(file.place, _unchanged_source(file) if file.source else f"{folder}/{file.place}")
        Path(self._root, copy.working_folder).mkdir(parents=True, exist_ok=True)
        self.code = {name: f"{self._root}/{stored_path}" for name, stored_path in copy.code.items()}
        self.options = {name: f"{self._root}/{stored_path}" for name, stored_path in copy.options.items()}

    def _restore(self, stored_path: str, url: str) -> None:
        path = Path(os.path.normpath(f"{self._root}/{stored_path}"))
        if not path.is_relative_to(self._root):
            raise InputError(
                f"{INDEX_FILE} is damaged: {stored_path} is outside the model folder. Copy the folder again."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        if files.is_local(url):
            path.symlink_to(files.absolute(url))
        else:
            path.write_bytes(files.read_bytes(url))

    @contextmanager
    def active(self) -> Iterator[None]:
        working_folder = self._copy.working_folder
        with (
            chdir(f"{self._root}/{working_folder}") if working_folder else nullcontext(),
            observe(self._reject_edited_original) if self._copy.data else nullcontext(),
        ):
            yield

    def _reject_edited_original(self, access: FileAccess) -> None:
        """Raises if the code reads an original data file that has been edited since it was copied.

        Code that opens a file by its absolute path gets the original, and not the copy.
        """
        path = os.path.abspath(access.path)
        if not access.reads or not os.path.isfile(path) or path.startswith(self._root):
            return
        for file in self._copy.data:
            is_original = file.place.startswith(f"{TREE}/") and path.endswith(file.place.removeprefix(TREE))
            if is_original and not file.is_secret and files.sha256(path) != file.digest:
                raise InputError(f"{path} has changed since this system was built")
