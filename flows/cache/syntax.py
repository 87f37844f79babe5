"""Parses Python source, and lists what it imports."""

import ast
import gc
import threading
from collections.abc import Iterator

PACKAGES = ("common", "flows", "model", "pipelines")
_PARSING = threading.Lock()


def parse(source: bytes) -> ast.Module:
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
