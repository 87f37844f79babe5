"""A class in a user's file, named as `file.py:Class`."""

import builtins
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import count
from types import ModuleType
from typing import Any, NamedTuple

from common import files
from common.errors import InputError, is_retryable

# The files that may be run: where each one is, by its name. That of a module which another imports starts so.
UserFiles = Mapping[str, str]
MODULES = "modules/"


class UserClass(NamedTuple):
    kind: type
    url: str
    source: bytes
    # The source of each module that it may import, by its name among the trusted files.
    modules: dict[str, bytes]


def is_user_class(class_name: str) -> bool:
    return ".py:" in class_name


def file_of(class_name: str) -> str:
    return class_name.rpartition(":")[0]


def without_folder(class_name: str) -> str:
    return os.path.basename(class_name)


def read_modules(trusted: UserFiles) -> dict[str, bytes]:
    return {name: files.read_bytes(url) for name, url in trusted.items() if name.startswith(MODULES)}


def load_user_class(class_name: str, trusted: UserFiles) -> UserClass:
    file_name, _, name = without_folder(class_name).rpartition(":")
    url = trusted[file_name]
    with explain_user_errors(url):
        importer, source = _Importer(trusted), files.read_bytes(url)
        module = importer.run_file(url, source)
    if not isinstance(kind := getattr(module, name, None), type):
        raise InputError(f"Cannot load {name} from {url}: there is no such class. Check its name.")
    return UserClass(kind, url, source, importer.sources)


class _Importer(MetaPathFinder, Loader):
    """Gives one class its own modules, within a package of their own: two models may each have a `utils`."""

    _numbers = count()

    def __init__(self, trusted: UserFiles) -> None:
        self._package, self._urls, self.sources = f"users_code_{next(self._numbers)}", trusted, read_modules(trusted)
        self._top_level = {name.removeprefix(MODULES).partition("/")[0].removesuffix(".py") for name in self.sources}
        if self.sources:
            sys.meta_path.insert(0, self)

    def run_file(self, url: str, source: bytes) -> ModuleType:
        module = module_from_spec(ModuleSpec(f"{self._package}_main", None))
        sys.modules[module.__name__] = module  # A dataclass looks its module up there.
        self._run(module, url, source)
        return module

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if package != self._package:
            return None
        stem = MODULES + "/".join(parts)
        file = next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if name in self.sources), None)
        is_package = not parts or any(name.startswith(f"{stem}/") for name in self.sources)
        return ModuleSpec(fullname, self, origin=file, is_package=is_package) if file or is_package else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.origin):
            self._run(module, self._urls[file], self.sources[file])

    def _run(self, module: ModuleType, url: str, source: bytes) -> None:
        vars(module).update(__file__=url, __builtins__=vars(builtins) | {"__import__": self._import})
        exec(compile(source, url, "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._top_level:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else getattr(module, top)


@contextmanager
def explain_user_errors(
    url: str, is_not_user_error: Callable[[BaseException], bool] = is_retryable, when: str = ""
) -> Iterator[None]:
    """Turns an exception within the block into an InputError that names the line of the user's file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_not_user_error(error):
            raise
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == url]
        place = ", ".join(filter(None, [url, f"line {lines[-1]}" if lines else "", when]))
        problem = str(error).rstrip(".") if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"Your code failed in {place}. {problem}. Fix it, and run the same command again.") from None
