"""The public Python API. Each name is imported when it is first used, so `import storycloze` loads no torch."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

__version__ = "0.3.0"

# The module that defines each public name.
_HOMES = {
    "Case": "model.evaluation.system",
    "InputError": "common.errors",
    "Learner": "model.evaluation.system",
    "Scores": "model.evaluation.system",
    "StoryModel": "model.api",
    "System": "model.evaluation.system",
    "audit": "flows.api",
    "compare": "flows.api",
    "export_system": "flows.api",
    "load_system": "flows.api",
    "predict": "flows.api",
    "read_cases": "flows.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'storycloze' has no attribute {name!r}")
    _require_own_packages()
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]


def _require_own_packages() -> None:
    """Raises ImportError if a user's file, such as `model.py`, shadows one of this project's packages."""
    root = os.path.dirname(os.path.dirname(__file__))
    for package in ("common", "flows", "model", "pipelines"):
        spec = find_spec(package)
        origin = spec.origin if spec else None
        if origin and not os.path.samefile(origin, os.path.join(root, package, "__init__.py")):
            raise ImportError(
                f"{origin} hides storycloze's own package `{package}`. Rename that file, or start Python with -P."
            )
