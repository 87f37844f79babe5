"""The code that shapes a stage's output: the static import closure of its function, less what is incidental."""

import ast
import gc
import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from common.errors import InputError
from common.identity import ROOT
from common.user_code import MODULES, file_of, is_users
from flows.cache import incidental

PACKAGES = ("common", "flows", "model", "pipelines")
_PARSING = threading.Lock()


def users_files(classes: tuple[str, ...]) -> dict[str, str]:
    """Of those that are a user's `file.py:Class`: where each file is, and each module that it imports, by name."""
    paths: dict[str, str] = {}
    for file in (Path(file_of(name)).expanduser().absolute() for name in classes if is_users(name)):
        for name, path in {file.name: file, **_users_modules(file)}.items():
            if paths.setdefault(name, str(path)) != str(path):
                raise InputError(f"One system has two files called {path.name}: {paths[name]} and {path}. Rename one.")
    return paths


def _users_modules(file: Path) -> dict[str, Path]:
    """Those that it imports from beside it, the current folder or PYTHONPATH, and that are no installed package."""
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


def texts_in(path: Path) -> set[str]:
    """The short string constants of a user's file, any of which may name a file or a folder."""
    try:
        nodes = ast.walk(_parse(_source_of(path)))
    except SyntaxError:
        return set()
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {text for text in texts if 0 < len(text) < 200 and text.isprintable()}


def _folders_named_in(file: Path) -> Iterator[Path]:
    """Those that it may add to `sys.path`."""
    for text in sorted(texts_in(file)):
        places = (file.parent / text.lstrip("/"), file.parent.parent / text.lstrip("/"), Path(text))
        yield from (place.resolve() for place in places if place.is_dir())
    yield file.parent.parent


def _imports_of(path: Path, package: str) -> list[str]:
    """With the packages above each. A file that cannot be read is refused once its digest is wanted."""
    try:
        names = _imported_names(path.read_bytes(), package)
    except (OSError, SyntaxError, ImportError):
        return []
    return [name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)]


@cache
def _imported_names(source: bytes, package: str) -> list[str]:
    nodes = list(ast.walk(_parse(source)))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level:
            node.module = resolve_name("." * node.level + (node.module or ""), package)
    return list(imported(nodes))


def is_ours(file: str) -> bool:
    """Of a name that `code_digests` gave."""
    return file.partition("/")[0] in PACKAGES


def code_digests(*names: str) -> dict[str, str]:
    """A digest for each file behind these dotted names, or a user's `file.py:Class`."""
    digests: dict[str, str] = {}
    waiting = [name.rpartition(".")[0] for name in names if not is_users(name)]
    if outside := [name for name in waiting if not (ROOT / f"{name.replace('.', '/')}.py").is_file()]:
        raise InputError(f"storycloze has no module {outside[0]!r}. Give a class of your own as file.py:Class.")
    for file_name, path in users_files(names).items():
        try:
            digests[file_name], imports = _read(Path(path).read_bytes(), ours=False)
        except (OSError, SyntaxError) as error:
            raise InputError(f"Cannot read {path}: {error}. Check its path and its code.") from None
        waiting += imports
    while waiting:
        name = waiting.pop()
        relative = f"{name.replace('.', '/')}.py"
        if relative not in digests and name not in incidental.MODULES and (ROOT / relative).is_file():
            # Read each time, since a checkout may be updated while a run goes on.
            digests[relative], imports = _read((ROOT / relative).read_bytes(), ours=True)
            waiting += imports
            for template in (ROOT / relative).parent.glob("templates/*"):
                digests[template.relative_to(ROOT).as_posix()] = _digest(template.read_text("utf-8"))
    return dict(sorted(digests.items()))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _read(source: bytes, ours: bool) -> tuple[str, list[str]]:
    """Its digest, and which of our modules it imports. A user's code may make any use of its messages."""
    tree = incidental.without_docstrings(_parse(source))
    if ours:
        tree = incidental.without_messages(tree)
    imports = [name for name in imported(list(ast.walk(tree))) if name.partition(".")[0] in PACKAGES]
    return _digest(repr(_shape(tree))), imports


def _parse(source: bytes) -> ast.Module:
    """A collection lets other threads run, and Python 3.11's parser raises SystemError if one of them parses too."""
    with _PARSING:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source)
        finally:
            if was_collecting:
                gc.enable()


def imported(nodes: list[ast.AST]) -> Iterator[str]:
    """Every name that may be an imported module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _shape(node: object) -> object:
    """Like ast.dump, but alike in every Python version: newer ones add fields, which stay empty here."""
    if isinstance(node, list):
        return list(map(_shape, node))
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.AST):
        return type(node).__name__, [(name, _shape(value)) for name, value in ast.iter_fields(node) if value]
    return node
