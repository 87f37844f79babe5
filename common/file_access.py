"""Observes the files that Python code opens, through an audit hook, and separates user files from system files."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from common.versions import ROOT

_PYTHON_FOLDERS = [f"{prefix}/{name}" for prefix in (sys.prefix, sys.base_prefix) for name in ("bin", "lib", "lib64")]
_OUR_PACKAGES = [str(ROOT / package) for package in ("common", "flows", "model", "pipelines", "storycloze")]
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_DEVICE_FOLDERS = ("/dev", "/proc", "/sys")
_CONFIGURATION_FOLDERS = ("/etc", "/private/etc", "/run", "/usr/share/zoneinfo", "/usr/share/fonts")
# Environment variables with these suffixes name a library's cache.
_CACHE_VARIABLES = ("_CACHE", "_CACHE_DIR", "_CACHE_HOME", "_CONFIG_HOME", "HF_HOME", "TORCH_HOME", "MPLCONFIGDIR")
# Opening a file with any of these flags counts as writing an output, and not as reading an input.
_OUTPUT_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


@dataclass(frozen=True)
class FileAccess:
    # The path as the code passed it, which may be relative.
    path: str
    reads: bool = False
    writes: bool = False
    # Whether the access lists a folder.
    lists: bool = False


Observer = Callable[[FileAccess], None]
_observers: list[Observer] = []
_thread_state = threading.local()


@contextmanager
def observe(observer: Observer) -> Iterator[None]:
    """Calls the observer before each file access within the block, in any thread."""
    _install_hook()
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


@cache
def _install_hook() -> None:
    """Installs the hook once, because an audit hook cannot be removed. It does nothing while there is no observer."""
    sys.addaudithook(_audit_hook)


def _audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _observers or getattr(_thread_state, "is_in_observer", False):
        return
    if access := _file_access(event, arguments):
        _thread_state.is_in_observer = True  # Ignore the files that the observers themselves open.
        try:
            for observer in list(_observers):
                observer(access)
        finally:
            _thread_state.is_in_observer = False


def _file_access(event: str, arguments: tuple[Any, ...]) -> FileAccess | None:
    match event, arguments:
        case "open", (path, _, flags):
            access_flags = {"reads": not flags & _OUTPUT_FLAGS, "writes": bool(flags & (os.O_WRONLY | os.O_RDWR))}
        case "sqlite3.connect", (path,):
            access_flags = {"reads": True, "writes": True}
        case ("os.rename", (_, path, *_)) | ("os.remove", (path, *_)):
            access_flags = {"writes": True}
        case "os.listdir" | "os.scandir", (path,):
            path = "." if path is None else path
            access_flags = {"lists": True}
        case _:
            return None
    if not isinstance(path, str | bytes | os.PathLike):  # A file descriptor.
        return None
    path = os.fsdecode(path)
    if os.path.basename(os.path.dirname(path)) != "__pycache__":
        return FileAccess(path, **access_flags)
    # An import reads only the cached bytecode if that is up to date, so report the source file.
    is_import = access_flags.get("reads") and path.endswith(f".{sys.implementation.cache_tag}.pyc")
    return FileAccess(source_from_cache(path), reads=True) if is_import else None


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_installed(path: str) -> bool:
    """Returns whether the file belongs to Python, to an installed library or to storycloze, or is a device."""
    folders = [*_PYTHON_FOLDERS, *_OUR_PACKAGES, *_DEVICE_FOLDERS]
    return not _PACKAGE_FOLDERS.isdisjoint(Path(path).parts) or any(is_within(path, folder) for folder in folders)


def is_library_state(path: str, user_code_path: str) -> bool:
    """Returns whether the file is in a cache or configuration folder, other than one that holds the user's code."""
    folders = [*_CONFIGURATION_FOLDERS, *map(str, Path.home().glob(".*")), str(Path.home() / "Library")]
    folders += [value for name, value in os.environ.items() if name.endswith(_CACHE_VARIABLES) and os.path.isabs(value)]
    return any(is_within(path, folder) and not is_within(user_code_path, folder) for folder in folders)


def is_called_by_user() -> bool:
    """Returns whether the current file access comes from the user's code, rather than from a library or an import."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not _audit_hook.__code__:
        frame = frame.f_back
    # Walk up the stack from the hook. The first frame outside the standard library is the code that made the access.
    while frame := frame and frame.f_back:
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib"):
            return False
        is_standard = is_within(file, _STANDARD_LIBRARY) and _PACKAGE_FOLDERS.isdisjoint(Path(file).parts)
        if not is_standard and not file.startswith("<frozen "):
            return not is_installed(file)
    return False
