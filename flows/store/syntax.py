"""Parses Python source, lists its imports, and strips what cannot change an output: messages, help and logging."""

import ast
import gc
import threading
from collections.abc import Iterator

PACKAGES = ("common", "flows", "model", "pipelines")
_PARSING = threading.Lock()


def parse(source: bytes) -> ast.Module:
    """Parses with garbage collection off: Python 3.11 raises SystemError if that lets another thread parse too."""
    with _PARSING:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source)
        finally:
            if was_collecting:
                gc.enable()


def imported(nodes: list[ast.AST]) -> Iterator[str]:
    """Yields every name that may be an imported module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


# Modules that only validate, log, stop, speed up or place work, or read older formats. They are in no key.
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
# A call to one of these is only a message.
LOGGING_CALLS = {"note", "emit", "print"}
ERRORS = {"InputError", "StageError", "TransientError", "DryRun"}


def _documented(tree: ast.Module) -> list[ast.Module | ast.ClassDef | ast.FunctionDef]:
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef))
    return [node for node in definitions if ast.get_docstring(node) is not None]


def docstrings_in(tree: ast.Module) -> list[str | None]:
    return [ast.get_docstring(node, clean=False) for node in _documented(tree)]


def without_docstrings(tree: ast.Module) -> ast.Module:
    for node in _documented(tree):
        del node.body[0]
    return tree


def without_messages(tree: ast.Module) -> ast.Module:
    return _StripMessages().visit(tree)


def _callee(node: ast.AST | None) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


class _StripMessages(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        return None if node.module in UNKEYED_MODULES else node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if _callee(node.value) in LOGGING_CALLS else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(node.exc.func) if isinstance(node.exc, ast.Call) else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Assert(node.test)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.func if _callee(node) in ERRORS else self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        """Keeps only a setting's default, and nothing of an operational setting."""
        if not isinstance(node.value, ast.Call) or _callee(node.value) != "setting":
            return self.generic_visit(node)
        if any(keyword.arg == "operational" for keyword in node.value.keywords):
            return None
        return ast.AnnAssign(node.target, node.annotation, node.value.args[0], node.simple)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Blanks the strings of variables that only messages read."""
        self.generic_visit(node)
        read = _names(node, ast.Load)
        for statement in ast.walk(node):
            if isinstance(statement, ast.Assign) and not any(_is_read(target, read) for target in statement.targets):
                statement.value = _BlankStrings().visit(statement.value)
        return node


class _BlankStrings(ast.NodeTransformer):
    """Empties them, but for those in a call, which may have an effect."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return ast.Constant("")

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant("") if isinstance(node.value, str) else node


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, use)}


def _is_read(target: ast.expr, read: set[str]) -> bool:
    """Returns whether an assignment's target is read. An attribute or an item may be read anywhere."""
    return bool(_names(target, ast.Load) or _names(target, ast.Store) & read)
