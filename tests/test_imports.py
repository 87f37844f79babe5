"""The rules on what each package may import."""

import ast
import sys

import pytest

from flows.cache.code import code_digests
from flows.cache.syntax import imported
from tests.helpers import ROOT

FORBIDDEN = {
    "common": {"flows", "model", "pipelines", "torch", "apache_beam", "prefect"},
    "pipelines": {"flows", "model", "torch", "prefect"},
    "model": {"flows", "pipelines", "apache_beam", "prefect"},
    "flows": {"benchmarks", "tests"},
}
BARE_MACHINE = {"torch", "numpy", "pyarrow", "fsspec", "sentencepiece", "safetensors", "psutil", "common", "model"}


def packages_in(path):
    return {name.partition(".")[0] for name in imported(list(ast.walk(ast.parse(path.read_text()))))}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way(package):
    broken = {path: packages_in(path) & FORBIDDEN[package] for path in (ROOT / package).rglob("*.py")}
    assert not {path: names for path, names in broken.items() if names}


@pytest.mark.parametrize(
    "function", ["model.training.stages.pretrain", "model.training.launch.main", "model.api.StoryModel"]
)
def test_training_and_scoring_need_only_a_bare_machine(function):
    needed = set().union(*(packages_in(ROOT / name) for name in code_digests(function)))
    assert needed - sys.stdlib_module_names - {"tensorboard"} <= BARE_MACHINE  # tensorboard is optional there.


def test_no_import_escapes_the_cache_keys():
    """Keys follow absolute imports of modules, so a relative import or a re-export would hide code."""
    for package in FORBIDDEN:
        for path in (ROOT / package).rglob("*.py"):
            assert not any(
                isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(ast.parse(path.read_text()))
            )
            assert path.name != "__init__.py" or not packages_in(path) & FORBIDDEN.keys()
