"""Finds the files behind a user's `file.py:Class`: the file itself, the modules it imports, and its declared data."""

import ast
import glob
import os
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from common.errors import InputError
from common.user_code import DECLARED, MODULES, file_of, is_user_class
from flows.store.syntax import PACKAGES, imported, parse


def user_files(classes: tuple[str, ...]) -> dict[str, str]:
    """Returns {name: path} for the file of each `file.py:Class` in `classes`, and for the user modules it imports."""
    paths: dict[str, str] = {}
    for file in map(_class_file, filter(is_user_class, classes)):
        for name, path in {file.name: file, **_user_modules(file)}.items():
            if paths.setdefault(name, str(path)) != str(path):
                raise InputError(
                    f"One stage would run two files called {path.name}: {paths[name]} and {path}. Rename one."
                )
    return paths


def declared_files(classes: tuple[str, ...], patterns: tuple[str, ...]) -> dict[str, str]:
    """Returns {name: path} for the files that match `patterns`, the `files` setting of a system or filter.

    A name is based on the path from the class's folder: `words.txt` next to the class is named `files/words.txt`.
    """
    paths: dict[str, str] = {}
    for pattern in patterns:
        code_folder = _class_file(next(filter(is_user_class, classes))).parent
        expanded = os.path.abspath(os.path.expanduser(pattern))
        matches = [expanded] if os.path.exists(expanded) else glob.glob(expanded, recursive=True)
        # A glob skips hidden files, such as those in `.git/`.
        within = [path for match in matches for path in glob.glob(f"{glob.escape(match)}/**", recursive=True)]
        matched = [path for path in sorted({*matches, *within}) if os.path.isfile(path) and "__pycache__" not in path]
        if not matched:
            raise InputError(
                f"The pattern {pattern} in the `files` of a system or filter matches no file. Check the path."
            )
        paths |= {DECLARED + os.path.relpath(path, code_folder): path for path in matched}
    return paths


def _class_file(class_name: str) -> Path:
    """Returns the class's file. Symlinks in its folder are resolved, so `__file__` needs no `resolve()`."""
    file = Path(file_of(class_name)).expanduser()
    return file.parent.resolve() / file.name


def _user_modules(file: Path) -> dict[str, Path]:
    """Returns the modules that the file imports from its own folder, the current folder or PYTHONPATH."""
    search_path = ["", *os.getenv("PYTHONPATH", "").split(os.pathsep)]
    folders = [file.parent, *(Path(entry).resolve() for entry in search_path)]
    # Skip folders of installed packages, such as site-packages, unless the user's file is in one.
    roots = [root for root in dict.fromkeys(folders) if root == file.parent or not any(root.glob("*.dist-info"))]
    modules: dict[str, Path] = {}
    modules_to_visit = _imports_of(file, package="")
    while modules_to_visit:
        name = modules_to_visit.pop()
        if name.partition(".")[0] in ("storycloze", *PACKAGES, *sys.stdlib_module_names):
            continue
        if not (located := _locate_module(name, roots, importer=file)):
            continue
        relative, path = located
        if MODULES + relative not in modules:
            modules[MODULES + relative] = path
            modules_to_visit += _imports_of(path, package=relative.rpartition("/")[0].replace("/", "."))
    return modules


def _locate_module(name: str, roots: list[Path], importer: Path) -> tuple[str, Path] | None:
    """Returns the module's file in the first root that has it, as a relative and as a full path."""
    stem = name.replace(".", "/")
    for root in roots:
        for relative in (f"{stem}/__init__.py", f"{stem}.py"):
            path = root / relative
            if path.is_file() and path != importer:
                return relative, path
    return None


def _imports_of(path: Path, package: str) -> list[str]:
    """Returns a file's imports with their parent packages. An unreadable file is rejected later, when it is hashed."""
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
