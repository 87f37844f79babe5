"""`run --untracked`, on a machine that has only what training needs."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from flows.store.syntax import PACKAGES
from tests.helpers import ROOT, TINY_OPTIONS, artifact, folder, use_options

pytestmark = [pytest.mark.xdist_group("bare"), pytest.mark.slow]
TRAINING_NEEDS = (
    "torch numpy pyarrow fsspec sentencepiece safetensors rich typer psutil jinja2 matplotlib scipy scikit-learn "
    "sacrebleu tensorboard lxml charset-normalizer"
).split()
TEXT_STAGES = ("pairs", "stories", "cloze")


def with_dependencies(names):
    found, waiting = {}, list(names)
    while waiting:
        distribution = metadata.distribution(waiting.pop())
        if distribution.name not in found:
            found[distribution.name] = distribution
            needs = map(Requirement, distribution.requires or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found.values()


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Runs a module from a checkout that is not installed, in an environment of links to just those packages."""
    home = tmp_path_factory.mktemp("bare")
    venv.create(home / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home / "env"}))
    tops = {file.parts[0] for distribution in with_dependencies(TRAINING_NEEDS) for file in distribution.files}
    for top in tops - {".."}:
        (packages / top).symlink_to(Path(sysconfig.get_path("purelib"), top))
    for name in (*PACKAGES, "storycloze", "benchmarks"):
        shutil.copytree(ROOT / name, home / "checkout" / name)
    shutil.copy(ROOT / "pyproject.toml", home / "checkout")

    def run(*arguments, status=0):
        command = [home / "env/bin/python", "-m", *map(str, arguments)]
        environment = os.environ | {"PYTHONSAFEPATH": ""}
        result = subprocess.run(
            command, env=environment, cwd=home / "checkout", capture_output=True, text=True, timeout=400
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def test_it_trains_scores_and_reports_with_the_same_keys_and_weights(bare, built, tmp_path):
    options = ["--store", tmp_path, *TINY_OPTIONS, *use_options(built, *TEXT_STAGES)]
    assert "Headline accuracy" in bare("storycloze", "run", "--untracked", *options).stdout
    for stage in ("bpe", "pretrain", "finetune", "evaluate"):
        (manifest,) = (json.loads(path.read_text()) for path in tmp_path.glob(f"{stage}/*/manifest.json"))
        expected = artifact(built, stage).manifest
        assert (manifest["key"], manifest["files"]) == (expected.key, expected.files)


def test_what_it_lacks_is_named_with_the_fix(bare, built, tmp_path):
    options = ["--store", tmp_path, *TINY_OPTIONS]
    assert "pass each with --use" in bare("flows.cli", "run", "--untracked", *options, status=2).stderr
    assert "Add --untracked" in bare("flows.cli", "run", *options, *use_options(built, *TEXT_STAGES), status=2).stderr


def test_the_gpu_benchmark_runs_small_on_a_cpu(bare, built, tmp_path):
    inputs = [f"--{stage}={folder(built, stage)}" for stage in TEXT_STAGES]
    bare("benchmarks.gpu", *inputs, *TINY_OPTIONS, "--seconds=6", "--out", tmp_path / "gpu.json")
    figures = json.loads((tmp_path / "gpu.json").read_text())
    pretrain = figures["pretrain"]
    assert min(pretrain["pairs_per_second"], pretrain["peak_bytes"], pretrain["data_wait"]) > 0
    assert pretrain["synchronisations"] == 0
    assert figures["ratios"]["share_of_peak"] == pretrain["useful_gflops"] / figures["matrix_product"]["gflops"]
    assert figures.keys() >= {"loader", "finetune", "scoring", "versions", "hardware"}
