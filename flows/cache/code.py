"""The code that shapes a stage's output: the static import closure of its function, less what is incidental."""

import ast
import hashlib
from functools import cache
from pathlib import Path

from common.errors import InputError
from common.identity import ROOT
from common.user_code import is_users
from flows.cache import incidental
from flows.cache.syntax import PACKAGES, imported, parse
from flows.cache.users_code import users_files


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
    tree = incidental.without_docstrings(parse(source))
    if ours:
        tree = incidental.without_messages(tree)
    imports = [name for name in imported(list(ast.walk(tree))) if name.partition(".")[0] in PACKAGES]
    return _digest(repr(_shape(tree))), imports


def _shape(node: object) -> object:
    """Like ast.dump, but alike in every Python version: newer ones add fields, which stay empty here."""
    if isinstance(node, list):
        return list(map(_shape, node))
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.AST):
        return type(node).__name__, [(name, _shape(value)) for name, value in ast.iter_fields(node) if value]
    return node
