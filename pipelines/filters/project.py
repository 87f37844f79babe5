"""The code and data files of a user's filters, and how they reach remote workers.

The launcher (the process that starts a stage) copies the files to the stage's work folder. A worker restores each file
at its original path, below a temporary folder, so the files keep their locations relative to each other.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from common import files
from common.options import option_values
from common.user_code import UserFiles, is_user_class
from pipelines.settings import FilterSettings


@dataclass(frozen=True)
class Project:
    # Maps each file's name to its absolute path on the launcher.
    paths: UserFiles
    working_folder: str = field(default_factory=os.getcwd)
    # Maps each path to the URL of its copy in the store. Empty if the workers use the original files.
    copies: dict[str, str] = field(default_factory=dict)

    def copied_to(self, folder: str) -> "Project":
        """Copies the files into a folder of the store, and returns the project that refers to the copies."""
        copies = {}
        for number, path in enumerate(sorted(set(self.paths.values()))):
            files.copy(path, f"{folder}/{number}")
            # Code may reach a file through a symbolic link, or by its real path.
            copies[path] = copies[os.path.realpath(path)] = f"{folder}/{number}"
        return replace(self, copies=copies)

    @contextmanager
    def restored(self) -> Iterator[str]:
        """Downloads the copies into a temporary folder, and yields that folder as `root`.

        The launcher's file `/a/b.txt` is then at `root + "/a/b.txt"`. If there are no copies, `root` is empty.
        """
        if not self.copies:
            yield ""
            return
        with tempfile.TemporaryDirectory(prefix="storycloze-") as temporary:
            root = os.path.realpath(temporary)
            Path(root + self.working_folder).mkdir(parents=True, exist_ok=True)
            for path, url in self.copies.items():
                Path(root + path).parent.mkdir(parents=True, exist_ok=True)
                filesystem, stored_path = files.locate(url)
                filesystem.get_file(stored_path, root + path)
            yield root


def path_options(declared: FilterSettings) -> dict[str, str]:
    """Returns {dotted option name: absolute path} for options that name a file, or a folder in `declared.files`."""
    if not is_user_class(declared.function):
        return {}
    listed = set(map(_absolute, declared.files))

    def is_path(value: Any) -> bool:
        if not isinstance(value, str) or not value or not os.path.exists(os.path.expanduser(value)):
            return False
        return os.path.isfile(_absolute(value)) or _absolute(value) in listed

    return {name: _absolute(value) for name, value in option_values(declared.options) if is_path(value)}


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
