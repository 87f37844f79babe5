"""A model folder's copy of a user's code and of the data files that the code read.

The copy keeps the files' positions relative to each other and to the working folder, so the code finds its data as it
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
from common.migrations import upgrade_code_copy
from model.user_code.file_access import FileAccess, observe

INDEX_FILE, TREE = "code.json", "code"
# A store would hold a larger file once for every stage, so it records only where the file is. An export has them all.
MAX_STORED_BYTES = 100 * 10**6


@dataclass(frozen=True)
class DataFile:
    # Its path within the model folder.
    place: str
    # Empty for a file of credentials.
    digest: str
    # Where the original is, if the model folder has no copy.
    source: str = ""
    # A file of credentials is never copied, and its content may change.
    is_secret: bool = False


@dataclass(frozen=True)
class CodeCopy:
    """The content of `code.json`. Every path in it, except a file's source, is relative to the model folder."""

    # The class's file and its modules, by their names in `UserFiles`.
    code: dict[str, str]
    data: list[DataFile] = field(default_factory=list)
    # What the working folder was, if the code uses relative paths.
    working_folder: str = ""
    # By an option's dotted name, what replaces the absolute path that the option held.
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
    """Copies a folder's code and data to another. A self-contained folder gets the large files too."""
    for place in copy.code.values():
        files.write_bytes(f"{target}/{place}", files.read_bytes(f"{folder}/{place}"))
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
            f"{file.source} is not the file that this system was made with, and the store has no copy of that file. "
            "Restore it, or run the system's evaluation again."
        )
    return os.path.abspath(file.source)


class RestoredProject:
    """A temporary folder of links in which stored code runs, so that nothing it writes lands in the model folder."""

    def __init__(self, copy: CodeCopy, folder: str) -> None:
        self._copy = copy
        self._temporary = tempfile.TemporaryDirectory(prefix="storycloze-")
        self._root = os.path.realpath(self._temporary.name)
        for place in copy.code.values():
            self._restore(place, f"{folder}/{place}")
        for file in copy.data:
            if file.is_secret:
                self._restore(file.place, file.source or files.name_of(file.place))
            else:
                self._restore(file.place, _unchanged_source(file) if file.source else f"{folder}/{file.place}")
        Path(self._root, copy.working_folder).mkdir(parents=True, exist_ok=True)
        self.code = {name: f"{self._root}/{place}" for name, place in copy.code.items()}
        self.options = {name: f"{self._root}/{place}" for name, place in copy.options.items()}

    def _restore(self, place: str, url: str) -> None:
        path = Path(os.path.normpath(f"{self._root}/{place}"))
        if not path.is_relative_to(self._root):
            raise InputError(f"{INDEX_FILE} is damaged: {place} is outside the model folder. Copy the folder again.")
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
        """An absolute path in the code leads past the copy, to the original file."""
        path = os.path.abspath(access.path)
        if not access.reads or not os.path.isfile(path) or path.startswith(self._root):
            return
        for file in self._copy.data:
            is_original = file.place.startswith(f"{TREE}/") and path.endswith(file.place.removeprefix(TREE))
            if is_original and not file.is_secret and files.sha256(path) != file.digest:
                raise InputError(f"{path} has changed since this system was made with it")
