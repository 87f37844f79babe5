"""Runs a user's Python file of filters, and rejects reads of data files that are not in the cache key."""

import filecmp
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout
from typing import Any

from common.errors import InputError
from common.file_access import FileAccess, is_called_by_user, is_installed, is_library_state, is_within, observe
from common.importer import Importer
from common.user_code import MODULES, file_of, without_folder
from pipelines.filters.project import Project

# Lets one thread at a time run a user's code, because `running` changes the process's working folder and stdout.
_USER_CODE_LOCK = threading.RLock()


class UserFile:
    """The file that defines one filter's function. Every call into it must be made within `running`."""

    def __init__(self, filter_name: str, function: str, project: Project, root: str) -> None:
        """`root` is the prefix that `Project.restored` yields."""
        self._filter_name = filter_name
        self._file = without_folder(file_of(function))
        self._function_name = function.rpartition(":")[2]
        self._project = project
        self._root = root
        self._declared = {os.path.realpath(path) for path in project.paths.values()}
        # The paths that were already checked, or that the code itself wrote.
        self._seen: set[str] = set()
        code = {
            name: root + path for name, path in project.paths.items() if name == self._file or name.startswith(MODULES)
        }
        try:
            self._importer = Importer(code)
        except OSError as error:
            raise InputError(
                f"filters.{filter_name}.function: cannot read {error.filename} ({error.strerror}). Check the path."
            ) from None

    def load(self) -> Callable[..., Any]:
        with self.running():
            try:
                module = self._importer.run_file(self._file)
            except (Exception, SystemExit) as error:
                raise self.failure(error, "while the file was imported") from None
        function = getattr(module, self._function_name, None)
        if not callable(function) or isinstance(function, type):
            raise InputError(
                f"filters.{self._filter_name}.function: {self._project.paths[self._file]} has no function "
                f"{self._function_name!r}. Check the name."
            )
        return function

    def close(self) -> None:
        with _USER_CODE_LOCK:
            self._importer.close()

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.get_ident()
        undeclared: list[str] = []

        def check(access: FileAccess) -> None:
            if threading.get_ident() == thread and self._is_undeclared(access):
                undeclared.append(os.path.abspath(access.path))

        working_folder = chdir(self._root + self._project.working_folder) if self._root else nullcontext()
        try:
            # Standard output is for a command's results.
            with _USER_CODE_LOCK, working_folder, redirect_stdout(sys.stderr), observe(check):
                yield
        finally:
            if undeclared:  # Raised only now, so that the user's code cannot catch the error.
                raise InputError(
                    f"The filter {self._filter_name} read {undeclared[0]}, which is not declared, so editing it would "
                    f"not rebuild the output. List the file in filters.{self._filter_name}.files, and open it by a "
                    "relative path."
                ) from None

    def _is_undeclared(self, access: FileAccess) -> bool:
        path = os.path.realpath(access.path)
        if access.lists or path in self._seen:
            return False
        self._seen.add(path)
        is_data = access.reads and os.path.isfile(path) and not path.endswith(".py") and not is_installed(path)
        if not is_data or (self._root and is_within(path, self._root)):
            return False
        if self._root and path in self._project.copies:  # A worker may have a different file at the launcher's path.
            return not filecmp.cmp(path, self._root + path, shallow=False)
        if not self._root and path in self._declared:
            return False
        return is_called_by_user() or not is_library_state(path, self._project.paths[self._file])

    def failure(self, error: BaseException, when: str) -> InputError:
        """Describes an exception, with the last line of the user's code that it passed through."""
        code_paths = {os.path.realpath(path) for path in self._importer.paths.values()}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in code_paths]
        location = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self._importer.paths[self._file]
        advice = "Fix it, and run the same command again."
        if self._root and isinstance(error, FileNotFoundError | ImportError):
            advice = (
                f"A worker has only its installed packages, your modules, and the files in "
                f"filters.{self._filter_name}.files, which must be opened by relative paths."
            )
        problem = f"{type(error).__name__}: {str(error).rstrip('.')}"
        message = f"The filter {self._filter_name} failed in {location}, {when}. {problem}. {advice}"
        return InputError(message.replace(self._root, ""))
