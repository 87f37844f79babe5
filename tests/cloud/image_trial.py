"""Runs the stages inside an image that buildah built: `python -m tests.cloud.image_trial train|worker`."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from common import files
from common.versions import versions_of
from flows.config.sources import SAMPLE
from flows.engine.docker import IMAGE_PACKAGES
from model.pretrained.hub import HubModel
from pipelines.beam.runners import WORKER_PACKAGES
from tests.helpers import ROOT, build, plan

LM = "distilbert/distilgpt2"
# For each image: its stages, their settings, and the packages whose versions must be the launcher's.
TRIALS = {
    "train": (
        ["pretrain", "finetune", "evaluate", "tune"],
        [f"lm.model={LM}", "tune.steps=1", "tune.batch_pairs=5"],
        IMAGE_PACKAGES,
    ),
    "worker": (
        ["segment-wikipedia", "segment-books", "cloze", "stories", "pairs"],
        ["segment.splitter=senter"],
        (*WORKER_PACKAGES, "en_core_web_sm"),
    ),
}
# Between them, these read every layout of corpus and table.
READER_TESTS = [
    f"tests/pipelines/test_{name}.py" for name in ("books", "epub", "layouts", "reading", "tables", "wikitext")
]
COMPILE_EXTENSION = """
import subprocess, sysconfig
command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-I", sysconfig.get_path("include"), "-o", "/tmp/trial.so"]
subprocess.run(command, input=b"#include <Python.h>", check=True)
"""


def buildah(*arguments):
    environment = {**os.environ, "BUILDAH_ISOLATION": "chroot", "STORAGE_DRIVER": "vfs"}
    return subprocess.run(
        ["buildah", *arguments], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def run_stages(image, scratch, run):
    stages, settings, packages = TRIALS[image]
    build(f"{scratch}/store", *stages, set=settings)
    planned = plan(f"{scratch}/store", *stages, set=settings)
    artifacts = {name: artifact for name, artifact, _ in planned.statuses()}
    for name in stages:
        stage = planned.graph[name]
        job = replace(planned.job(stage, artifacts, f"{scratch}/{name}"), versions=versions_of(packages))
        files.write_json(path := f"{scratch}/{name}.json", asdict(job))
        run("python", "-m", "model.training.launch" if stage.trains else "common.worker", path)
        for file in artifacts[name].manifest.files:
            assert Path(job.output, file).read_bytes() == Path(artifacts[name].url, file).read_bytes(), file
        print(f"{name} gave the same bytes in the image as outside it")


def run_reader_tests(scratch, run):
    """The tests' own packages lie outside the image's environment, and hold none that a reader imports."""
    tools = ["pytest", "hypothesis", "psutil"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--target", f"{scratch}/tests", *tools], check=True
    )
    for folder in ("tests", "flows", "model"):
        shutil.copytree(ROOT / folder, f"{scratch}/tests/{folder}")
    shutil.copy(ROOT / "pyproject.toml", f"{scratch}/tests")
    print(run("sh", "-c", f"cd {scratch}/tests && python -m pytest -q -m 'not slow' {' '.join(READER_TESTS)} >&2"))


def main(image):
    container = buildah("from", f"storycloze-{image}").strip()
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o777)
        options = [f"--volume={scratch}:{scratch}", f"--volume={SAMPLE}:{SAMPLE}:ro"]
        if image == "train":  # As the launcher gives a container its model.
            cache = HubModel("lm", LM).folder().parents[2]
            options += [f"--volume={cache}:/hub:ro", "--env=HF_HUB_CACHE=/hub", "--env=HF_HUB_OFFLINE=1"]

        def run(*command):
            return buildah("run", *options, container, "--", *command).strip()

        try:
            run_stages(image, scratch, run)
            if image == "train":
                run("python", "-c", COMPILE_EXTENSION)  # As Triton does on a GPU.
                assert run("id", "-u") != "0", "the training image runs as root"
            else:
                run_reader_tests(scratch, run)
        finally:
            buildah("rm", container)


if __name__ == "__main__":
    main(sys.argv[1])
