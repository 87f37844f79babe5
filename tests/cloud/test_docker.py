import os
import shutil
from pathlib import Path

import pytest

from common.errors import InputError, StageError
from common.job import Job
from flows.engine.jobs import start_worker, stream_events
from flows.server.local import available_port
from model.pretrained.hub import HubModel
from tests.helpers import ROOT, artifact, build, contents

IMAGE, CPU = "storycloze-train", ["compute.device=cpu"]


def test_training_in_the_image_gives_the_same_bytes(engine, store, built):
    events = []
    assert build(store, "finetune", force=["finetune"], image=IMAGE, set=CPU, events=events) == ["finetune"]
    assert contents(store, "finetune") == contents(built, "finetune")
    assert any(event["event"] == "progress" for event in events)
    container, made = engine.containers[-1], artifact(store, "finetune")
    assert (container["User"], made.manifest.runner) == (f"{os.getuid()}:{os.getgid()}", "docker")
    assert (container["HostConfig"]["ShmSize"], container["HostConfig"]["Init"]) == (8 * 2**30, True)
    writable = {mount["Source"]: not mount["ReadOnly"] for mount in container["HostConfig"]["Mounts"]}
    inputs = [artifact(store, stage).url for stage in ("pretrain", "stories", "cloze")]
    job_file = container["Cmd"][-1]
    assert writable == {made.url: True, f"{job_file}.events": True, **dict.fromkeys([*inputs, job_file], False)}
    assert not any("AWS" in variable for variable in container["Env"])
    assert all(container["removed"] for container in engine.containers)


def test_a_remote_store_gets_its_credentials_and_several_processes_get_torchrun(engine, s3, built):
    use = [f"{stage}={artifact(built, stage).url}" for stage in ("pairs", "bpe")]
    assert build(f"{s3}/docker", "pretrain", use=use, image=IMAGE, set=[*CPU, "compute.processes=2"]) == ["pretrain"]
    assert "AWS_ACCESS_KEY_ID=test" in engine.containers[-1]["Env"]


@pytest.mark.parametrize(
    ("image", "message"), [("absent", "no image absent"), (IMAGE, "cannot give the container a GPU")]
)
def test_no_image_and_no_gpu_are_found_before_any_work(engine, tmp_path, image, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, image=image)
    assert not list(tmp_path.glob("*/*/manifest.json"))


def test_all_gpus_are_asked_for(engine, store):
    with pytest.raises(InputError):
        build(store, force=["pretrain"], image=IMAGE)
    (wanted,) = engine.containers[-1]["HostConfig"]["DeviceRequests"]
    assert (wanted["Count"], wanted["Capabilities"]) == (-1, [["gpu"]])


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
    assert "UNRELATED=secret" not in container["Env"]
    assert {mount["Source"]: mount["ReadOnly"] for mount in container["HostConfig"]["Mounts"]}[str(tmp_path)]


def test_no_engine(store, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{available_port()}")
    with pytest.raises(InputError, match="No Docker engine answers"):
        build(store, force=["pretrain"], image=IMAGE)


@pytest.fixture
def edited_image(engine, tmp_path):
    def edit(name, addition):
        for package in ("common", "model"):
            shutil.copytree(ROOT / package, tmp_path / "image" / package)
        path = Path(tmp_path, "image", name)
        path.write_text(f"{addition}\n{path.read_text()}")
        engine.images["edited"] = tmp_path / "image"
        return "edited"

    return edit


def test_an_image_with_other_code_is_refused(edited_image, store):
    with pytest.raises(InputError, match="differs from the launcher's: model is"):
        build(store, force=["pretrain"], image=edited_image("model/bpe.py", "CHANGED = 1"), set=CPU)


def test_a_failure_shows_the_last_lines(edited_image):
    image = edited_image("model/training/launch.py", "raise SystemExit('libcudnn is missing')")
    job = Job("", settings={"compute": {"device": "cpu", "torchrun": (), "image": image}})
    with pytest.raises(StageError, match=r"status 1\.\nlibcudnn is missing"), start_worker(job, trains=True) as worker:
        stream_events(worker, print)
