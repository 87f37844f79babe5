"""Finds the files of a user's `file.py:Class`: that one, and the user's own modules that it imports."""

import ast
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from common.errors import InputError
from common.user_code import MODULES, file_of, is_user_class
from flows.store.syntax import PACKAGES, imported, parse


def user_files(classes: tuple[str, ...]) -> dict[str, str]:
    """Returns the path of each `file.py:Class` among these, and of each user module that it imports, by name."""
    paths: dict[str, str] = {}
    for file in (Path(file_of(name)).expanduser().absolute() for name in classes if is_user_class(name)):
        for name, path in {file.name: file, **_user_modules(file)}.items():
            if paths.setdefault(name, str(path)) != str(path):
                raise InputError(f"One system has two files called {path.name}: {paths[name]} and {path}. Rename one.")
    return paths


def _user_modules(file: Path) -> dict[str, Path]:
    """Returns the modules that the file imports from beside it, the current folder or PYTHONPATH."""
    added = [] if b"sys.path" not in _source_of(file) else [*_folders_named_in(file)]
    folders = [
        file.parent,
        *added,
        *(Path(entry).absolute() for entry in ["", *os.getenv("PYTHONPATH", "").split(os.pathsep)]),
    ]
    roots = [root for root in dict.fromkeys(folders) if root == file.parent or not any(root.glob("*.dist-info"))]
    found: dict[str, Path] = {}
    waiting = _imports_of(file, package="")
    while waiting:
        name = waiting.pop()
        if name.partition(".")[0] in (*PACKAGES, *sys.stdlib_module_names):
            continue
        stem = name.replace(".", "/")
        places = ((relative, root / relative) for root in roots for relative in (f"{stem}/__init__.py", f"{stem}.py"))
        relative, path = next((place for place in places if place[1].is_file() and place[1] != file), ("", None))
        if path and MODULES + relative not in found:
            found[MODULES + relative] = path
            waiting += _imports_of(path, package=relative.rpartition("/")[0].replace("/", "."))
    return found


def _source_of(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def string_constants(path: Path) -> set[str]:
    """Returns the short string constants of a user's file, any of which may name a file or a folder."""
    try:
        nodes = ast.walk(parse(_source_of(path)))
    except SyntaxError:
        return set()
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {text for text in texts if 0 < len(text) < 200 and text.isprintable()}


def _folders_named_in(file: Path) -> Iterator[Path]:
    """Yields the folders that the file may add to `sys.path`."""
    for text in sorted(string_constants(file)):
        places = (file.parent / text.lstrip("/"), file.parent.parent / text.lstrip("/"), Path(text))
        yield from (place.resolve() for place in places if place.is_dir())
    yield file.parent.parent


def _imports_of(path: Path, package: str) -> list[str]:
    """Returns a file's imports with their parent packages. An unreadable file is refused later, when it is hashed."""
    try:
        names = _imported_names(path.read_bytes(), package)
    except (OSError, SyntaxError, ImportError):
        return []
    return [name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)]


@cache
def _imported_names(source: bytes, package: str) -> list[str]:
    nodes = list(ast.walk(parse(source)))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level:
            node.module = resolve_name("." * node.level + (node.module or ""), package)
    return list(imported(nodes))
