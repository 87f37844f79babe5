"""The flow, against a real Prefect server and worker."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import psutil
import pytest

from flows.server.local import available_port
from flows.store.runs import read_runs
from tests.helpers import (
    ENDLESS,
    ROOT,
    TINY,
    TINY_OPTIONS,
    artifact,
    checkpoints_in,
    contents,
    folder,
    storycloze,
    wait_for,
    wait_for_training,
)
from tests.servers import assert_all_end, started, storycloze_serve

pytestmark = [pytest.mark.xdist_group("prefect"), pytest.mark.slow]


def users_folder(path):
    """With modules of the user's own, named like ours."""
    (path / "flows").mkdir()
    for name in ("model.py", "common.py", "pipelines.py", "flows/__init__.py"):
        (path / name).write_text("raise SystemExit('the wrong module was imported')")
    return path


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def served(servers, tmp_path_factory):
    """One `storycloze serve` for all the tests, which is started again if a test has stopped it."""
    stack, running = servers
    if not running or running[-1].process.poll() is not None:
        running.append(stack.enter_context(storycloze_serve(users_folder(tmp_path_factory.mktemp("served")))))
    return running[-1]


def test_the_deployment_builds_everything_and_shows_it(served, built):
    run = served.start("whole", "--watch", set=TINY, store="here")
    assert contents(served.folder / "here", "evaluate") == contents(built, "evaluate")
    tasks = wait_for(
        lambda: (
            len(found := served.find("task_runs", **run)) == len(contents(built))
            and {task["state_name"] for task in found} == {"Completed"}
            and found
        )
    )
    assert {task["name"] for task in tasks} == contents(built).keys()
    for task in tasks:
        seconds = artifact(served.folder / "here", task["name"]).manifest.timings["seconds"]
        assert task["total_run_time"] >= seconds - 0.1, "the task did the work"
    shown = served.find("artifacts", **run)
    (results,) = (json.loads(each["data"]) for each in shown if each["key"] == "results")
    assert (results[0]["rule"], results[0]["n"], type(results[0]["accuracy"])) == ("pmi", 10, float)
    assert any("held-out perplexity" in each["description"] for each in shown if each["type"] == "progress")


def test_prefect_yaml_deploys_and_force_only_and_use_are_parameters(served, store, tmp_path):
    (tmp_path / "prefect.yaml").write_text((ROOT / "prefect.yaml").read_text().replace("name: local", "name: own"))
    served.prefect("--no-prompt", "deploy", "--name", "own", cwd=tmp_path)
    use = {"pairs": str(folder(store, "pairs"))}
    run = served.start(
        "again", "--watch", deployment="own", stages=["bpe"], set=TINY, store="store", force=["bpe"], only=True, use=use
    )
    expected = {"cloze": "Cached", "stories": "Cached", "pairs": "Cached", "bpe": "Completed"}
    wait_for(lambda: {task["name"]: task["state_name"] for task in served.find("task_runs", **run)} == expected)
    assert folder(store, "bpe").name.endswith("-2")


def training_processes(store):
    wait_for_training(store)
    (run,) = (run for run in read_runs(str(store)) if run.is_live)
    return psutil.Process(run.pid).children(recursive=True)


LONG = [*TINY, *ENDLESS]


def test_cancelling_checkpoints_and_leaves_no_process(served, store):
    run = served.start("endless", set=LONG, store=str(store))
    processes = training_processes(store)
    served.cancel(run)
    assert processes
    assert_all_end(processes)
    assert checkpoints_in(store)


def test_ctrl_c_on_serve_checkpoints_the_running_flow(served, store):
    served.start("interrupted", set=LONG, store=str(store))
    processes = training_processes(store)
    served.process.send_signal(signal.SIGINT)
    served.process.wait(150)
    assert_all_end(processes)
    assert checkpoints_in(store)


def test_a_run_with_nothing_to_do_needs_no_prefect(store, tmp_path):
    before, environment = set(store.glob("*/*/")), os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    result = storycloze("run", "--store", store, *TINY_OPTIONS, cwd=users_folder(tmp_path), env=environment)
    assert [line.split()[1:] for line in result.stderr.splitlines()] == [["cached"]] * 12
    assert "pmi (headline)" in result.stdout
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
    assert "The same command resumes" in errors
    assert recorded("stopped")[0] == "Crashed"
    assert_all_end(family)
    assert checkpoints_in(store)
