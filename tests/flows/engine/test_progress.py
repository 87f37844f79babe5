"""What a running job shows: in its own terminal, and to `status`."""

import json
import re
import time
from itertools import pairwise

import pytest

from common import files
from flows.engine import progress
from flows.engine.progress import Terminal
from flows.store import runs
from flows.store.runs import RunRecorder
from tests.helpers import ENDLESS, set_options, wait_for
from tests.servers import started

DETAIL = "loss 1.646, held-out perplexity 4.1, 0.527 bits/byte, validation accuracy 50.0%, 4.1% waiting for data"
LAST_STEP = {"event": "progress", "done": 60, "total": 60, "unit": "steps", "rate": 7.7, "detail": DETAIL}


def show_stage(terminal, stage, is_first_build, seconds=0):
    terminal.show(stage, {"event": "started", "message": "running", "is_first_build": is_first_build})
    time.sleep(seconds)
    terminal.show(stage, LAST_STEP)
    terminal.show(stage, {"event": "finished", "message": "done"})


def test_quick_first_builds_share_a_line_and_every_line_fits(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with Terminal("") as terminal:
        show_stage(terminal, "cloze", is_first_build=True)
        show_stage(terminal, "bpe", is_first_build=True)
        show_stage(terminal, "forced", is_first_build=False)
        monkeypatch.setattr(progress, "QUICK_SECONDS", 0)
        show_stage(terminal, "slow", is_first_build=True, seconds=0.5)
    printed = capsys.readouterr().err
    assert re.findall(r"^\w+", printed, re.MULTILINE) == [*["forced"] * 3, *["slow"] * 3, "run"]
    assert printed.endswith("cloze, bpe\n")
    assert "validation accuracy 50.0%" in printed
    assert max(map(len, printed.splitlines())) <= 80


def test_progress_is_written_to_the_store_only_at_intervals(tmp_path, monkeypatch):
    writes = []
    write_json = files.write_json

    def timed_write(url, value):
        if url.startswith(str(tmp_path)):
            writes.append(time.monotonic())
        write_json(url, value)

    monkeypatch.setattr(files, "write_json", timed_write)
    monkeypatch.setattr(runs, "PROGRESS_SECONDS", 0.2)
    recorder = RunRecorder(str(tmp_path), "")
    wait_for(lambda: recorder.set_progress("pretrain", {"done": time.time()}) or len(writes) >= 4)
    recorder.end()
    assert min(later - earlier for earlier, later in pairwise(writes[:4])) >= 0.2


@pytest.mark.slow
def test_status_shows_the_running_stage_and_a_stop_names_a_usable_model(store, data, command, tmp_path, monkeypatch):
    def pretrain(*options):
        rows = json.loads(command("status", "pretrain", "--json", "--store", store, *options).out)
        return rows[-1]

    options = set_options(*ENDLESS)
    with (
        open(tmp_path / "log", "w") as log,
        started("run", "--untracked", "--store", store, *options, stderr=log) as run,
    ):
        wait_for(lambda: (pretrain(*options).get("done") or 0) > 5)
        row = pretrain("--from-run=latest")
        assert (row["state"], row["total"], row["unit"]) == ("running", 1_000_000, "steps")
        assert row["seconds_left"] > 0
        assert "is building pretrain with other options" in command("status", "--store", store).err
        monkeypatch.setattr("socket.gethostname", lambda: "another-machine")
        assert re.search(r"of 1,000,000 steps, .* left \(run \w+ on ", pretrain(*options)["reason"])
        run.terminate()
        run.wait(120)
    assert pretrain(*options)["state"] == "pending"
    (best,) = re.findall(r"usable model: --model (.*/best)", (tmp_path / "log").read_text())
    assert len(command("predict", data / "cloze/test.csv", "--model", best).out.splitlines()) == 11
