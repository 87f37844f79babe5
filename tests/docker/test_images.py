"""Each image holds all that its stages need."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from common.events import events_path
from common.versions import versions_of
from flows.config.data_folder import SAMPLE
from pipelines.beam.runners import WORKER_PACKAGES
from tests.docker.helpers import TRAIN_IMAGE, WORKER_IMAGE
from tests.helpers import ROOT, build, plan

TEXT_STAGES = ["segment-wikipedia", "segment-books", "cloze", "stories", "pairs"]
# Between them, these tests read every layout of corpus and table.
READER_TESTS = ["books", "test_reading.py", "reading/test_corpus_tables.py", "wikipedia/test_wikitext.py"]
COMPILE_EXTENSION = """
import subprocess, sysconfig
command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-I", sysconfig.get_path("include"), "-o", "/tmp/trial.so"]
subprocess.run(command, input=b"#include <Python.h>", check=True)
"""


@pytest.fixture
def run(tmp_path):
    def run(image, *command, options=()):
        mounts = [f"--volume={tmp_path}:{tmp_path}", f"--volume={SAMPLE}:{SAMPLE}:ro"]
        docker = ["docker", "run", "--rm", "--pull=never", "--network=none", *mounts, *options]
        result = subprocess.run([*docker, image, *command], capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    return run


@pytest.mark.slow
def test_the_text_stages_give_the_same_bytes_in_the_worker_image(run, tmp_path):
    settings = ["segment.splitter=senter"]
    build(tmp_path / "store", *TEXT_STAGES, set=settings)
    planned = plan(tmp_path / "store", *TEXT_STAGES, set=settings)
    artifacts = {name: artifact for name, artifact, _ in planned.statuses()}
    versions = versions_of((*WORKER_PACKAGES, "en_core_web_sm"))
    for name in TEXT_STAGES:
        job = replace(planned.job(planned.graph[name], artifacts, f"{tmp_path}/{name}"), versions=versions)
        job_path = f"{tmp_path}/{name}.json"
        Path(job_path).write_text(json.dumps(asdict(job)))
        Path(events_path(job_path)).touch()
        run(WORKER_IMAGE, "python", "-m", "common.worker", job_path, options=[f"--user={os.getuid()}"])
        for file in artifacts[name].manifest.files:
            assert Path(job.output, file).read_bytes() == Path(artifacts[name].url, file).read_bytes(), file


def test_the_readers_tests_pass_in_the_worker_image(run, tmp_path):
    """The tests' own packages are outside the image's environment, and include none that a reader imports."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path]
    subprocess.run([*install, "pytest", "hypothesis", "psutil"], check=True)
    for folder in ("tests", "flows", "model"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("fixtures", "__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    tests = [f"tests/pipelines/{name}" for name in READER_TESTS]
    options = [f"--workdir={tmp_path}", f"--user={os.getuid()}"]
    assert " passed" in run(WORKER_IMAGE, "python", "-m", "pytest", "-q", "-m", "not slow", *tests, options=options)


def test_the_worker_image_starts_beam_for_dataflow_and_has_the_dask_command(run):
    assert run(WORKER_IMAGE, "--id=1") == "boot --id=1"
    assert run(WORKER_IMAGE, "dask", "--version").startswith("dask, version")


def test_the_training_image_can_compile_for_triton_and_is_not_root(run):
    run(TRAIN_IMAGE, "python", "-c", COMPILE_EXTENSION)
    assert run(TRAIN_IMAGE, "id", "-u") != "0"
