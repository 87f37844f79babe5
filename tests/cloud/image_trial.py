"""Runs a stage inside an image that buildah built: `python -m tests.cloud.image_trial train|worker`."""

import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from common import files
from common.versions import versions_of
from flows.config.sources import SAMPLE
from flows.engine.docker import IMAGE_PACKAGES
from pipelines.beam.runners import WORKER_PACKAGES
from tests.helpers import build, plan

TRIALS = {
    "train": ("pretrain", "model.training.launch", IMAGE_PACKAGES),
    "worker": ("segment-wikipedia", "common.worker", WORKER_PACKAGES),
}
COMPILE_EXTENSION = """
import subprocess, sysconfig
command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-I", sysconfig.get_path("include"), "-o", "/tmp/trial.so"]
subprocess.run(command, input=b"#include <Python.h>", check=True)
"""


def buildah(*arguments):
    environment = {**os.environ, "BUILDAH_ISOLATION": "chroot", "STORAGE_DRIVER": "vfs"}
    return subprocess.check_output(["buildah", *arguments], env=environment, text=True).strip()


def main(image):
    stage, module, names = TRIALS[image]
    with tempfile.TemporaryDirectory() as scratch:
        build(f"{scratch}/store", stage)
        planned = plan(f"{scratch}/store", stage)
        artifacts = {name: artifact for name, artifact, _ in planned.statuses()}
        job = replace(planned.job(planned.graph[stage], artifacts, f"{scratch}/inside"), versions=versions_of(names))
        os.chmod(scratch, 0o777)
        container = buildah("from", f"storycloze-{image}")
        try:
            files.write_json(path := f"{scratch}/job.json", asdict(job))
            volumes = [f"--volume={place}:{place}" for place in (scratch, SAMPLE)]
            print(buildah("run", *volumes, container, "--", "python", "-m", module, path))
            if image == "train":  # What Triton does on a GPU.
                buildah("run", container, "--", "python", "-c", COMPILE_EXTENSION)
            user = buildah("run", container, "--", "id", "-u")
        finally:
            buildah("rm", container)
        assert image != "train" or user != "0", "the training image runs as root"
        for name in artifacts[stage].manifest.files:
            assert Path(job.output, name).read_bytes() == Path(artifacts[stage].url, name).read_bytes(), name
    print(f"{stage} ran in the image as user {user}, and gave the same bytes as outside it.")


if __name__ == "__main__":
    main(sys.argv[1])
