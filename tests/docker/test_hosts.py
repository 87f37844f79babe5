"""Training with torchrun on two hosts that share only an S3 server."""

import re

import pytest
import safetensors.torch
import torch

from tests.docker.cluster import running_cluster
from tests.helpers import ROOT, build, folder, set_options

TRAINING = [
    "pretrain.steps=20",
    "pretrain.optimizer=adadelta",
    "pretrain.learning_rate=0.1",
    "pretrain.precision=float32",
]
MEETING = "--nnodes=2,--rdzv-backend=c10d,--rdzv-endpoint=first:29400,--rdzv-id=mine"


@pytest.mark.slow
def test_two_hosts_give_the_weights_of_one(engine, derived_image, store):
    # A host has the training image's packages, and those that the docs list for a cluster.
    packages = re.search(r"pip install ('torch.*?[^\\])\n", (ROOT / "docs/gpu.md").read_text(), re.DOTALL)[1]
    image = derived_image(f"RUN uv pip install --quiet --no-cache --python /opt/venv {packages}")
    with running_cluster("store") as cluster:
        for stage in ("pairs", "bpe"):
            cluster.s3.put(str(folder(store, stage)), f"storycloze/given/{stage}", recursive=True)
        command = ["python", "-m", "storycloze", "run", "pretrain", "--untracked", "--store=s3://storycloze/store"]
        command += [f"--use={stage}=s3://storycloze/given/{stage}" for stage in ("pairs", "bpe")]
        command += set_options(*TRAINING, f"compute.torchrun={MEETING}")
        environment = {name: value for name, value in cluster.environment.items() if name.startswith(("AWS_", "OMP_"))}
        options = {
            "network": cluster.network,
            "environment": environment | {"AWS_ENDPOINT_URL": "http://store:8333"},
            "volumes": [f"{ROOT / name}:/opt/storycloze/{name}:ro" for name in ("flows", "pipelines", "storycloze")],
        }
        hosts = [
            engine.containers.run(image, command, hostname=name, detach=True, init=True, **options)
            for name in ("first", "second")
        ]
        try:
            for host in hosts:
                assert host.wait(timeout=400)["StatusCode"] == 0, host.logs().decode()
        finally:
            for host in hosts:
                host.remove(force=True)
        (weights,) = cluster.s3.glob("storycloze/store/pretrain/*/model.safetensors")
        together = safetensors.torch.load(cluster.s3.cat_file(weights))

    build(store, "pretrain", set=TRAINING)
    alone = safetensors.torch.load_file(folder(store, "pretrain", set=TRAINING) / "model.safetensors")
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
