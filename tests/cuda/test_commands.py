import json
import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT, TINY_OPTIONS, build

TEXT_STAGES = ("pairs", "stories", "cloze")


@pytest.fixture
def storycloze(prepared, tmp_path):
    def storycloze(*arguments, status=0):
        used = [f"--use={stage}={prepared[stage]}" for stage in TEXT_STAGES]
        command = [sys.executable, "-m", "storycloze", *arguments, *TINY_OPTIONS, *used, f"--store={tmp_path}"]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
        assert result.returncode == status, result.stderr
        return result

    return storycloze


def training_devices(store):
    counts = [json.loads(path.read_text())["counts"] for path in store.glob("*/*/manifest.json")]
    return {count["device"] for count in counts if "device" in count}


def test_a_run_trains_on_the_gpu_and_reports(storycloze, tmp_path):
    assert "Headline accuracy" in storycloze("run", "--untracked").stdout
    assert training_devices(tmp_path) == {"cuda"}


@pytest.mark.usefixtures("in_process")
def test_the_study_trains_and_scores_every_kind_of_network(prepared, sizes, tmp_path):
    build(tmp_path, "study", set=sizes, data=None, use=[f"{stage}={prepared[stage]}" for stage in TEXT_STAGES])
    assert training_devices(tmp_path) == {"cuda"}
    (metrics,) = tmp_path.glob("study/*/metrics.json")
    systems = {metric["system"] for metric in json.loads(metrics.read_text())}
    assert systems >= {"hlstm", "flat-lm", "cgan", "cai", "entailment-tuned", "pretrained-lm-tuned", "sentence-lm"}


def test_estimate_measures_the_gpu(storycloze):
    estimates = json.loads(storycloze("estimate", "--json").stdout)
    assert {estimate["device"] for estimate in estimates} == {"cuda"}
    assert all(estimate["peak_bytes"] > 0 for estimate in estimates)


def test_more_processes_than_gpus_is_rejected(storycloze):
    processes = torch.cuda.device_count() + 1
    result = storycloze("run", "--untracked", f"--set=compute.processes={processes}", status=2)
    assert "Lower compute.processes" in result.stderr
