import json
import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT, TINY_OPTIONS


@pytest.fixture
def storycloze(prepared, tmp_path):
    def storycloze(*arguments, status=0):
        used = [f"--use={stage}={prepared[stage]}" for stage in ("pairs", "stories", "cloze")]
        command = [sys.executable, "-m", "storycloze", *arguments, *TINY_OPTIONS, *used, f"--store={tmp_path}"]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
        assert result.returncode == status, result.stderr
        return result

    return storycloze


def test_the_study_trains_every_network_on_the_gpu(storycloze, sizes, tmp_path):
    options = [f"--set={assignment}" for assignment in [*sizes, "compute.side_by_side=8"]]
    storycloze("run", "study", "--untracked", *options)
    counts = [json.loads(path.read_text())["counts"] for path in tmp_path.glob("*/*/manifest.json")]
    assert {count["device"] for count in counts if "device" in count} == {"cuda"}
    (metrics,) = tmp_path.glob("study/*/metrics.json")
    for system in ("hlstm", "flat-lm", "cgan", "entailment-tuned", "pretrained-lm-tuned", "sentence-lm"):
        assert f'"{system}"' in metrics.read_text()


def test_estimate_measures_the_gpu(storycloze):
    estimates = json.loads(storycloze("estimate", "--json").stdout)
    assert {estimate["device"] for estimate in estimates} == {"cuda"}
    assert all(estimate["peak_bytes"] > 0 for estimate in estimates)


def test_more_processes_than_gpus_is_rejected(storycloze):
    processes = torch.cuda.device_count() + 1
    result = storycloze("run", "--untracked", f"--set=compute.processes={processes}", status=2)
    assert "Lower compute.processes" in result.stderr
