"""Training in the image, on a real engine."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from common.errors import InputError, StageError
from common.job import Job
from flows.engine.jobs import start_worker, stream_events
from tests.docker.helpers import CPU, TRAIN_IMAGE, containers_of, wait_until_stopped
from tests.helpers import (
    ENDLESS,
    QUICK,
    artifact,
    build,
    checkpoints_in,
    contents,
    pending,
    set_options,
    wait_for,
    wait_for_training,
)
from tests.servers import started


def test_training_in_the_image_gives_the_same_bytes(engine, store, built):
    events, stages = [], ["pretrain", "finetune"]
    assert build(store, "finetune", force=stages, image=TRAIN_IMAGE, set=[CPU], events=events) == stages
    assert contents(store, "finetune") == contents(built, "finetune")
    assert any(event["event"] == "progress" for event in events)
    made = artifact(store, "finetune")
    assert (made.manifest.runner, Path(made.url, "model.safetensors").stat().st_uid) == ("docker", os.getuid())
    assert not containers_of(engine, store, all=True)


def test_tuning_a_pretrained_model_in_the_image_gives_the_same_bytes(store, tiny_lm):
    settings = [f"lm.model={tiny_lm}", "tune.steps=1", "tune.batch_pairs=5", CPU]
    build(store, "tune", set=settings)
    local = contents(store, "tune", set=settings)
    assert build(store, "tune", force=["tune"], image=TRAIN_IMAGE, set=settings) == ["tune"]
    assert contents(store, "tune", set=settings) == local


def test_a_store_on_the_hosts_loopback_is_reached_by_several_processes(s3, built, monkeypatch, tmp_path):
    # The credentials are in a file that only a variable names.
    (tmp_path / "keys").write_text("[default]\naws_access_key_id = test\naws_secret_access_key = test\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    use = [f"{stage}={artifact(built, stage).url}" for stage in ("pairs", "bpe")]
    settings = [CPU, "compute.processes=2"]
    assert build(f"{s3}/docker", "pretrain", use=use, image=TRAIN_IMAGE, set=settings) == ["pretrain"]


def test_a_store_that_the_container_cannot_reach_is_named_before_any_work(s3, derived_image):
    image, events = derived_image("RUN rm -r /opt/venv/lib/python3*/site-packages/s3fs"), []
    with pytest.raises(InputError, match=f"The container cannot reach the store {s3}/unreached"):
        build(f"{s3}/unreached", "pretrain", image=image, set=[CPU], events=events)
    assert not [event for event in events if event["event"] == "started"]


def launch(store, *settings):
    options = ["--untracked", "--store", store, "--image", TRAIN_IMAGE, *set_options(CPU, *settings)]
    return started("run", "pretrain", *options, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.mark.parametrize(("number", "processes"), [(signal.SIGINT, 1), (signal.SIGKILL, 1), (signal.SIGKILL, 2)])
def test_the_container_writes_a_checkpoint_and_stops_with_its_launcher(engine, store, number, processes):
    try:
        with launch(store, *ENDLESS, f"compute.processes={processes}") as launcher:
            wait_for_training(store)
            launcher.send_signal(number)
            launcher.wait(120)
        wait_until_stopped(engine, store)
        (checkpoint,) = checkpoints_in(store)
        if processes == 1:
            with launch(store, *ENDLESS) as launcher:
                resuming = next(line for line in launcher.stdout if "resuming" in line)
                launcher.terminate()
                launcher.wait(120)
            assert resuming.split()[-1] == str(int(checkpoint.name.split("-")[1]))
            assert not containers_of(engine, store, all=True)
    finally:
        for container in containers_of(engine, store, all=True):
            container.remove(force=True)


def test_training_resumes_to_the_same_bytes_after_its_container_is_killed(engine, store):
    settings = ["pretrain.steps=150", "pretrain.checkpoint_steps=5"]
    with launch(store, *settings) as launcher:
        wait_for(lambda: checkpoints_in(store))
        (container,) = containers_of(engine, store)
        container.kill()
        printed, _ = launcher.communicate(timeout=400)
    assert launcher.returncode == 0, printed
    assert "resuming from the checkpoint" in printed
    resumed = contents(store, "pretrain", set=settings)
    build(store, "pretrain", set=settings, force=["pretrain"])
    assert contents(store, "pretrain", set=settings) == resumed


NETWORK = """
from pathlib import Path
import numpy as np
from torch import nn
import sizes

HERE = Path(__file__).parent

class Net(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        width = sizes.WIDTH + int(np.load(HERE / "extra.npy")) + int((Path.home() / "home.txt").read_text())
        width += sum(int(path.read_text()) for path in (HERE / "parts").glob("*.txt"))
        if Path("optional.txt").exists():
            width += int(Path("optional.txt").read_text())
        self.layers = nn.Sequential(nn.Embedding(vocab_size, width), nn.Linear(width, vocab_size))
        with open(HERE / "log.txt", "a") as log:
            print((HERE / "unrelated.txt").exists(), file=log)

    def forward(self, tokens):
        return self.layers(tokens) * (float((HERE / "scale.txt").read_text()) if self.training else 1)
"""
PROJECT = {
    "code/net.py": NETWORK,
    "code/sizes.py": "WIDTH = int(open(__file__.replace('.py', '.txt')).read())",
    "code/sizes.txt": "4",
    "code/scale.txt": "0.5",
    "code/parts/a.txt": "1",
    "code/unrelated.txt": "",
    "optional.txt": "2",
    "home/home.txt": "3",
}


@pytest.mark.slow
def test_a_network_gets_the_files_that_it_opens_and_no_others(tmp_path, monkeypatch):

    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    np.save(tmp_path / "code/extra.npy", 5)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    settings = [*QUICK, "network.architecture=code/net.py:Net", CPU]

    build("docker", "finetune", image=TRAIN_IMAGE, set=settings)
    assert (tmp_path / "code/log.txt").read_text().split()[-1] == "False"
    build("local", "finetune", set=settings)
    in_container, local = (artifact(store, "finetune", set=settings).manifest for store in ("docker", "local"))
    assert (in_container.files, in_container.reads) == (local.files, local.reads)
    (tmp_path / "code/scale.txt").write_text("0.25")
    assert "scale.txt" in pending("docker", "finetune", set=settings)["finetune"]


def test_a_missing_image_is_found_before_any_work(tmp_path):
    with pytest.raises(InputError, match="no image storycloze-absent"):
        build(tmp_path, image="storycloze-absent")
    assert not list(tmp_path.glob("*/*/manifest.json"))


def test_an_image_with_other_code_is_rejected(store, monkeypatch):
    monkeypatch.setattr("common.versions._package_digest", lambda package: "edited")
    with pytest.raises(InputError, match=r"differs from the launcher's: common is \w+, not edited"):
        build(store, force=["pretrain"], image=TRAIN_IMAGE, set=[CPU])


def test_a_failure_shows_the_last_lines():
    # `sys.exit` prints its argument, which is the job.
    job = Job("sys.exit", settings={"compute": {"device": "cpu", "torchrun": (), "image": TRAIN_IMAGE}})
    with pytest.raises(StageError, match=r"status 1\.\nJob\("), start_worker(job, trains=True) as worker:
        stream_events(worker, print)
