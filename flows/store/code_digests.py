"""Hashes the code that determines a stage's output: the stage's module, and all the modules that it imports.

Comments, formatting and our own docstrings are ignored. Any other edit changes the hash, including an edit to a message
or to the description or default of a setting. `adopt` reuses the artifacts after such an edit.
"""

import ast
import hashlib
from functools import cache
from pathlib import Path

from common.errors import InputError
from common.user_code import is_user_class
from common.versions import ROOT
from flows.store.syntax import PACKAGES, docstrings_in, imported, parse, without_docstrings
from flows.store.user_files import user_files

# These modules are left out of every cache key, so an edit to one of them must never change a stage's output. They
# only validate, log, stop, speed up or schedule work, or read older formats.
UNKEYED_MODULES = {
    "common.errors",
    "common.events",
    "common.extras",
    "common.versions",
    "common.migrations",
    "common.nvidia",
    "common.parallel",
    "common.settings",
    "common.stopping",
    "model.diagnostics",
    "model.evaluation.registry",
    "model.training.background",
    "model.training.distributed",
    "model.training.monitor",
    "model.training.validation",
    "pipelines.beam.runners",
}


def is_ours(file: str) -> bool:
    """Returns whether the source file belongs to storycloze, as opposed to a user."""
    return file.partition("/")[0] in PACKAGES


def code_digests(*names: str) -> dict[str, str]:
    """Returns a digest for each source file that the named functions and classes depend on.

    Each name is either one of ours, such as `model.folder.check`, or a user's `file.py:Class`.
    """
    digests: dict[str, str] = {}
    modules_to_visit = [name.rpartition(".")[0] for name in names if not is_user_class(name)]
    for file_name, path in user_files(names).items():
        try:
            digests[file_name], imports = _read(Path(path).read_bytes(), ours=False)
        except (OSError, SyntaxError) as error:
            raise InputError(f"Cannot read {path}: {error}. Check its path and its code.") from None
        modules_to_visit += imports
    while modules_to_visit:
        name = modules_to_visit.pop()
        relative = f"{name.replace('.', '/')}.py"
        if relative not in digests and name not in UNKEYED_MODULES and (ROOT / relative).is_file():
            # The file is read again on every call, since a checkout may be updated during a run.
            digests[relative], imports = _read((ROOT / relative).read_bytes(), ours=True)
            modules_to_visit += imports
            for template in (ROOT / relative).parent.glob("templates/*"):
                digests[template.relative_to(ROOT).as_posix()] = _digest(template.read_text("utf-8"))
    return dict(sorted(digests.items()))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _read(source: bytes, ours: bool) -> tuple[str, list[str]]:
    """Returns a file's digest, and which of our modules it imports."""
    tree = parse(source)
    # A user's code may use a docstring as a model's prompt, so its docstrings are hashed too. The digest has the form
    # CODE+DOCSTRINGS, so that CODE can still be compared with a digest from an older release, which ignored docstrings.
    docstrings = [] if ours else docstrings_in(tree)
    tree = without_docstrings(tree)
    imports = [name for name in imported(list(ast.walk(tree))) if name.partition(".")[0] in PACKAGES]
    digest = _digest(repr(_canonical(tree)))
    return (f"{digest}+{_digest(repr(docstrings))}" if docstrings else digest), imports


def _canonical(node: object) -> object:
    """Like `ast.dump`, but the same in every Python version: it omits the empty fields that newer versions add."""
    if isinstance(node, list):
        return list(map(_canonical, node))
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.AST):
        return type(node).__name__, [(name, _canonical(value)) for name, value in ast.iter_fields(node) if value]
    return node
