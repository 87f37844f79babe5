"""Imports a user's code in isolation, so that two models in one process can each have a module called `utils`."""

import builtins
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from common.file_access import is_installed
from common.gc_tuning import keep_collection_at_exit
from common.user_code import MODULES


class Importer(MetaPathFinder, Loader):
    """Runs a user's Python file. Any of the user's own modules that it imports are placed in a private package."""

    _package_numbers = count()

    def __init__(self, paths: dict[str, str]) -> None:
        """`paths` has the file and its modules, named as in `UserFiles`, such as `net.py` and `modules/utils.py`."""
        self._package = f"users_code_{next(self._package_numbers)}"
        self.paths = paths
        # Read each file only once, so that a later edit cannot make the saved code differ from the code that ran.
        self.sources = {name: Path(path).read_bytes() for name, path in paths.items()}
        modules = [name.removeprefix(MODULES) for name in paths if name.startswith(MODULES)]
        self._top_level = {name.partition("/")[0].removesuffix(".py") for name in modules}
        if modules:
            sys.meta_path.insert(0, self)

    def run_file(self, name: str) -> ModuleType:
        keep_collection_at_exit()
        module = module_from_spec(ModuleSpec(f"{self._package}_main", None))
        sys.modules[module.__name__] = module  # `dataclasses` looks up a class's module in `sys.modules`.
        self._run(module, name)
        return module

    def close(self) -> None:
        """Forgets the imported modules, so that a long-lived process can free their memory."""
        if self in sys.meta_path:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        for name in list(sys.modules):
            if name.partition(".")[0] in (self._package, f"{self._package}_main"):
                del sys.modules[name]

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if package != self._package:
            return None
        stem = MODULES + "/".join(parts)
        file = next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if name in self.sources), None)
        is_package = not parts or any(name.startswith(f"{stem}/") for name in self.sources)
        if not file and not is_package:
            return None
        spec = ModuleSpec(fullname, self, origin=file, is_package=is_package)
        if file and is_package:  # Let Python find submodules that are imported dynamically.
            spec.submodule_search_locations = [os.path.dirname(self.paths[file])]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.origin):
            self._run(module, file)

    def _run(self, module: ModuleType, name: str) -> None:
        path = self.paths[name]
        vars(module).update(__file__=path, __builtins__=vars(builtins) | {"__import__": self._import})
        exec(compile(self.sources[name], os.path.realpath(path), "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Replaces `__import__` in the user's code, and redirects the user's own modules to the private package."""
        top_level_name = name.partition(".")[0]
        if level or top_level_name not in self._top_level:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else getattr(module, top_level_name)


class PrivateSearchPath:
    """Makes a user's additions to `sys.path`, and the modules imported from them, visible only within `active`."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        shared_path = list(sys.path)
        sys.path[:0] = self._folders
        shared_names = set(sys.modules)
        shadowed_modules = {name: sys.modules[name] for name in self._modules if name in shared_names}
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._folders = [folder for folder in sys.path if folder not in shared_path]
            sys.path[:] = shared_path
            if self._folders:
                imported = sys.modules.keys() - shared_names - self._modules.keys()
                self._modules |= {name: sys.modules[name] for name in imported if self._is_private(name)}
            for name in self._modules:
                sys.modules.pop(name, None)
            sys.modules.update(shadowed_modules)

    def _is_private(self, name: str) -> bool:
        spec = getattr(sys.modules[name], "__spec__", None)
        if not spec or name.startswith("users_code_"):
            return False
        location = spec.origin or next(iter(spec.submodule_search_locations or []), "")
        within_folders = any(Path(location).is_relative_to(os.path.abspath(folder)) for folder in self._folders)
        return within_folders and not is_installed(location)
