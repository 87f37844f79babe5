"""What a real engine without a GPU cannot show. The tests in tests/docker use a real one."""

import os

import pytest

from common.errors import InputError
from common.job import Job
from flows.engine.jobs import start_worker
from flows.server.local import available_port
from model.pretrained.hub import HubModel
from tests.helpers import build

IMAGE = "storycloze-train"


def test_all_gpus_are_requested_and_their_absence_is_found_before_any_work(engine, tmp_path):
    with pytest.raises(InputError, match="cannot give the container a GPU"):
        build(tmp_path, image=IMAGE)
    assert not list(tmp_path.glob("*/*/manifest.json"))
    host = engine.containers[-1]["HostConfig"]
    (wanted,) = host["DeviceRequests"]
    assert (wanted["Count"], wanted["Capabilities"], host["ShmSize"]) == (-1, [["gpu"]], 8 * 2**30)


def created(engine, **settings):
    job = Job("builtins.print", settings={"compute": {"device": "cpu", "torchrun": (), "image": IMAGE}, **settings})
    with start_worker(job, trains=True):
        return engine.containers[-1]


@pytest.mark.parametrize(
    ("mode", "user", "namespace"), [("name=rootless", "0:0", None), ("name=userns", "1234:5678", "host")]
)
def test_the_container_owns_the_users_files_however_the_engine_maps_users(engine, monkeypatch, mode, user, namespace):
    monkeypatch.setattr(engine, "security", ["name=seccomp,profile=builtin", mode])
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 5678)
    container = created(engine)
    assert (container["User"], container["HostConfig"].get("UsernsMode")) == (user, namespace)


def test_the_container_gets_the_variables_of_training_and_the_launchers_copy_of_a_model(engine, monkeypatch, tmp_path):
    passed = ["CUDA_VISIBLE_DEVICES=2,3", "NCCL_SOCKET_IFNAME=ib0", "TORCH_NCCL_DEBUG=1", "HF_TOKEN=mine"]
    for assignment in [*passed, "UNRELATED=secret"]:
        monkeypatch.setenv(*assignment.split("="))
    monkeypatch.setattr(HubModel, "folder", lambda model: tmp_path / "models--me--lm/snapshots/abc")
    container = created(engine, lm={"model": "me/lm"})
    assert set(container["Env"]) >= {*passed, f"HF_HUB_CACHE={tmp_path}", "HF_HUB_OFFLINE=1"}
    assert not [variable for variable in container["Env"] if variable.startswith(("UNRELATED", "AWS"))]
    assert {mount["Source"]: mount["ReadOnly"] for mount in container["HostConfig"]["Mounts"]}[str(tmp_path)]


def test_no_engine(store, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{available_port()}")
    with pytest.raises(InputError, match="Cannot connect to the Docker engine"):
        build(store, force=["pretrain"], image=IMAGE)
