"""The rules on imports that import-linter, with its contracts in pyproject.toml, cannot state."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import grimp
import pytest

from common.extras import requirements
from flows.store.syntax import PACKAGES
from tests.helpers import ROOT

BARE_MACHINE = {"torch", "numpy", "pyarrow", "fsspec", "sentencepiece", "safetensors", "psutil", "common", "model"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)


def top_level(modules):
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names


@pytest.mark.parametrize("module", ["model.training.stages", "model.training.launch", "model.api"])
def test_training_and_scoring_need_only_a_bare_machine(graph, module):
    # tensorboard writes curves, and ftfy repairs mojibake.
    optional = {"tensorboard", "ftfy"} if module == "model.api" else {"tensorboard"}
    assert top_level(graph.find_upstream_modules(module)) - optional <= BARE_MACHINE


def normalized(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


@pytest.mark.parametrize(
    ("extra", "modules", "only_on_the_launcher"),
    [
        (
            "worker-image",
            ["pipelines.books.stage", "pipelines.wikipedia.stage", "pipelines.pairs.stage"],
            {"distributed", "grpc"},
        ),
        ("train-image", ["model.training.launch", "model.training.trials", "model.evaluation.stages"], set()),
    ],
)
def test_an_image_installs_all_that_its_stages_import(graph, extra, modules, only_on_the_launcher):
    imported = top_level(name for module in modules for name in graph.find_upstream_modules(module))
    installed, providers = set(map(normalized, requirements(extra))), packages_distributions()
    needed = imported - {*PACKAGES, *only_on_the_launcher}
    assert [name for name in needed if installed.isdisjoint(map(normalized, providers[name]))] == []


def test_every_imported_package_is_declared(graph):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra not in ("dev", "bench")]
    declared = {normalized(name) for names in [project["dependencies"], *extras] for name in names}
    providers, imported = packages_distributions(), top_level(graph.modules) - {*PACKAGES, "storycloze"}
    assert [name for name in imported if declared.isdisjoint(map(normalized, providers[name]))] == []


def test_no_import_escapes_the_cache_keys(graph):
    """Keys follow absolute imports of modules, so a relative import or a re-export would hide code."""
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        nodes = ast.walk(ast.parse(path.read_text()))
        assert not any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
        if path.name == "__init__.py":
            package = ".".join(path.parent.relative_to(ROOT).parts)
            assert top_level(graph.find_modules_directly_imported_by(package)).isdisjoint(PACKAGES)


def test_no_test_imports_another():
    imports = (line for path in (ROOT / "tests").rglob("*.py") for line in path.read_text().splitlines())
    assert [
        line for line in imports if re.match(r"\s*(from|import) tests\S*[. ](import )?(test_|conftest)", line)
    ] == []


def python(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def test_import_storycloze_is_lazy(tmp_path):
    script = "import sys, storycloze as s; print(s.__version__, s.InputError, s.System, 'torch' in sys.modules)"
    assert re.fullmatch(r"[\d.]+ .*InputError.* .*System.* False\n", python(tmp_path, "-c", script).stdout)


def test_every_name_of_storycloze_is_that_of_its_documented_home():
    import storycloze
    from flows.api import compare
    from model.api import StoryModel

    assert all(getattr(storycloze, name) for name in storycloze.__all__)
    assert (storycloze.compare, storycloze.StoryModel) == (compare, StoryModel)


@pytest.mark.slow
def test_a_users_model_py_is_named_and_does_not_stop_the_command(tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong module was imported')")
    assert "model.py hides storycloze's own package" in python(tmp_path, "-c", "from storycloze import System").stderr
    assert "not cached" in python(tmp_path, "-m", "storycloze", "status", "cloze").stdout


LEAVES_THE_ENVIRONMENT = """
import os, sys
import scipy.stats, sklearn, torch
before = dict(os.environ)
import storycloze
storycloze.predict(sys.argv[1], "first")
storycloze.compare(sys.argv[1], ["first"])
assert dict(os.environ) == before, os.environ.items() ^ before.items()
"""


def test_the_python_api_leaves_the_environment_as_it_is(tmp_path):
    cases = ROOT / "flows/sample/cloze/test.csv"
    subprocess.run([sys.executable, "-c", LEAVES_THE_ENVIRONMENT, cases], env={}, cwd=tmp_path, check=True)


def test_a_system_without_a_network_scores_without_torch(tmp_path):
    script = (
        "import sys, storycloze; "
        "print(storycloze.load_system('first').choose('It rained. We ran.', ['Wet.', 'Dry.']), "
        "{'torch', 'spacy'} & set(sys.modules))"
    )
    assert python(tmp_path, "-c", script).stdout == "1 set()\n"
