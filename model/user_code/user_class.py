"""Loads a user's `file.py:Class`, from the user's project or from a model folder's copy, and runs its code."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import Any

from common.errors import InputError, is_retryable
from common.file_access import observe
from common.importer import Importer, PrivateSearchPath
from common.options import map_options, option_values, resolve_secrets
from common.stopping import IN_CONTAINER
from common.user_code import MODULES, STORED, UserFiles, explain_user_errors, without_folder
from model.user_code.copies import RestoredProject, read_code_copy
from model.user_code.project import save_project
from model.user_code.reads import current_recorder

ErrorTest = Callable[[BaseException], bool]
_STORED_CODE_HINT = (
    "This is the stored copy of the code, which has only the files that the code was recorded reading. Declare any "
    "other file in systems.NAME.files. Put a credentials file in the current folder."
)
_CONTAINER_HINT = (
    "The same code completed a trial step outside the container. The container has only the image's libraries and the "
    "files that the code was recorded opening in that step. Declare any other file in systems.NAME.files."
)


class UserClass:
    """A user's class. Every call into the class must be made within the `running` context manager."""

    def __init__(self, class_name: str, trusted: UserFiles) -> None:
        self._file, _, name = without_folder(class_name).rpartition(":")
        self._trusted = trusted
        self._search_path = PrivateSearchPath()
        self._option_paths: dict[str, str] = {}
        folder = trusted.get(STORED + self._file, "")
        copy = read_code_copy(folder) if folder else None
        self._restored = RestoredProject(copy, folder) if copy else None
        recorder = current_recorder()
        self._recorder = recorder if recorder and recorder.is_for(trusted) else None

        project_paths = {
            file_name: path
            for file_name, path in trusted.items()
            if file_name == self._file or file_name.startswith(MODULES)
        }
        paths = self._restored.code if self._restored else project_paths
        self.path = os.path.realpath(paths[self._file])
        with explain_user_errors(self.path):
            self._importer = Importer(paths)
        with self.running():
            kind = getattr(self._importer.run_file(self._file), name, None)
        if not isinstance(kind, type):
            raise InputError(f"Cannot load {name} from {self.path}: the file has no such class. Check the name.")
        self.kind = kind

    def create(self, first_argument: Any, options: dict[str, Any], is_not_user_error: ErrorTest = is_retryable) -> Any:
        """Returns an instance. Resolves secrets in the options. For stored code, points path options at the copies."""
        copied_paths = self._restored.options if self._restored else {}
        arguments = resolve_secrets(map_options(options, lambda name, value: copied_paths.get(name, value)))
        for name, value in option_values(options):
            if self._recorder and isinstance(value, str) and os.path.exists(path := os.path.expanduser(value)):
                self._option_paths[name] = path
                if os.path.isfile(path):
                    self._recorder.add_option(self._file, path)
        with self.running(is_not_user_error):
            return self.kind(first_argument, **arguments)

    @contextmanager
    def running(self, is_not_user_error: ErrorTest = is_retryable, when: str = "") -> Iterator[None]:
        """Observes the files that the block reads, and reports an exception with its line in the user's file."""
        with ExitStack() as stack:
            if self._recorder:
                stack.callback(self._recorder.save)
            stack.enter_context(explain_user_errors(self.path, is_not_user_error, when, self._error_hint()))
            stack.enter_context(redirect_stdout(sys.stderr))  # Standard output is for a command's results.
            stack.enter_context(self._search_path.active())
            if self._restored:
                stack.enter_context(self._restored.active())
            if self._recorder:
                stack.enter_context(observe(partial(self._recorder.observe, self._file)))
            yield

    def _error_hint(self) -> str:
        if self._restored:
            return _STORED_CODE_HINT
        return _CONTAINER_HINT if IN_CONTAINER in os.environ else ""

    def save(self, folder: str) -> None:
        """Copies the code, and the files that it has read so far, into a model folder."""
        assert self._recorder, "A class can be saved only if it was loaded within `recording`."
        save_project(folder, self._importer, self._trusted, self._recorder, self._option_paths)
