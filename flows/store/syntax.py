"""Parses Python source, lists its imports, and separates its docstrings from its code."""

import ast
import gc
import threading
from collections.abc import Iterator

PACKAGES = ("common", "flows", "model", "pipelines")
_PARSING = threading.Lock()


def parse(source: bytes) -> ast.Module:
    """Parses the source with garbage collection turned off.

    In Python 3.11, a collection during parsing can switch threads, and parsing fails if the other thread also parses.
    """
    with _PARSING:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source)
        finally:
            if was_collecting:
                gc.enable()


def imported(nodes: list[ast.AST]) -> Iterator[str]:
    """Yields every name that may be an imported module. For `from a import b`, these are `a` and `a.b`."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _documented(tree: ast.Module) -> list[ast.Module | ast.ClassDef | ast.FunctionDef]:
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef))
    return [node for node in definitions if ast.get_docstring(node) is not None]


def docstrings_in(tree: ast.Module) -> list[str | None]:
    return [ast.get_docstring(node, clean=False) for node in _documented(tree)]


def without_docstrings(tree: ast.Module) -> ast.Module:
    for node in _documented(tree):
        del node.body[0]
    return tree
