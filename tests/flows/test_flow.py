"""The flow, on the temporary Prefect server that a run starts."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from flows.server.local import available_port
from tests.helpers import (
    TINY_OPTIONS,
    checkpoints_in,
    folder,
    storycloze,
)
from tests.servers import LONG, assert_all_end, started, training_processes, users_folder

pytestmark = [pytest.mark.xdist_group("prefect"), pytest.mark.slow]


def test_a_run_with_nothing_to_do_needs_no_prefect(store, tmp_path):
    before, environment = set(store.glob("*/*/")), os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    result = storycloze("run", "--store", store, *TINY_OPTIONS, cwd=users_folder(tmp_path), env=environment)
    assert [line.split()[1:] for line in result.stderr.splitlines()] == [["cached"]] * 12
    assert "Headline accuracy" in result.stdout
    assert result.stdout.endswith(f"{folder(store, 'report')}/report.html\n")
    assert set(store.glob("*/*/")) == before
    assert not (tmp_path / "prefect").exists()


def recorded(name):
    """Returns, from Prefect's own database, the state of the run with that name, its tasks' states, and its logs."""
    with closing(sqlite3.connect(f"{os.environ['PREFECT_HOME']}/prefect.db")) as database:
        run, state = database.execute("select id, state_name from flow_run where name = ?", [name]).fetchone()
        tasks = database.execute("select name, state_name from task_run where flow_run_id = ?", [run])
        logs = database.execute("select message from log where flow_run_id = ?", [run])
        return state, dict(tasks), [message for (message,) in logs]


def test_a_killed_run_and_a_failed_one_are_recorded_under_their_names(store):
    options = ["--store", store, *(f"--set={assignment}" for assignment in LONG)]
    with started("run", "--name=killed", *options, stderr=subprocess.DEVNULL) as process:
        processes = training_processes(store)
        process.kill()
    assert_all_end(processes)

    storycloze("run", "pairs", "--name=bad", "--store", store, *TINY_OPTIONS, "--set=pairs.min_words=59", status=2)
    state, tasks, logs = recorded("bad")
    assert state == "Failed"
    assert tasks == {"segment-wikipedia": "Cached", "segment-books": "Cached", "cloze": "Cached", "pairs": "Failed"}
    assert "pairs: running (pairs.min_words: 4 -> 59)" in logs
    state, tasks, _ = recorded("killed")
    assert state == "Crashed"
    assert "Running" not in tasks.values()


FROM_PYTHON = """
import sys
from flows.flow import full_pipeline
from flows.server.local import ensure_server
from storycloze import InputError

with ensure_server():
    assert list(full_pipeline("cloze", store=sys.argv[1])) == ["cloze"]
    try:
        full_pipeline(set="finetune.lr=1")
    except InputError as error:
        print("raised", error)
"""


def test_from_python_the_flow_returns_the_folders_or_raises(store, tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", FROM_PYTHON, store], cwd=tmp_path, text=True)
    assert "raised --set: there is no setting finetune.lr" in printed


def test_a_server_that_prefects_settings_name_is_used(tmp_path):
    (tmp_path / "prefect.toml").write_text(f"[api]\nurl = 'http://127.0.0.1:{available_port()}/api'")
    assert "No Prefect server answers" in storycloze("run", "cloze", cwd=tmp_path, status=2).stderr


def test_ctrl_c_checkpoints_and_leaves_no_process(store):
    options = [f"--set={assignment}" for assignment in LONG]
    with started("run", "--name=stopped", "--store", store, *options, stderr=subprocess.PIPE) as process:
        training_processes(store)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=100)
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert "Run the same command to resume" in errors
    assert recorded("stopped")[0] == "Crashed"
    assert_all_end(family)
    assert checkpoints_in(store)
