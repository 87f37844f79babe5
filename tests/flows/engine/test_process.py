"""A child process, forked from the fork server or started afresh."""

import json
import multiprocessing.forkserver
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from flows.engine.process import CAN_FORK, Process
from tests.helpers import ROOT
from tests.servers import assert_all_end

pytestmark = pytest.mark.slow

PROGRAM = """
import json, os, signal, subprocess, sys, time
seen = {"mark": os.environ.get("MARK"), "folder": os.getcwd(), "pid": os.getpid()}
seen["helper"] = subprocess.Popen(["sleep", "100"]).pid
seen["status of a child"] = subprocess.run(["false"]).returncode
seen["ignores SIGINT"] = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
print(json.dumps(seen), flush=True)
time.sleep(float(sys.argv[1]))
os._exit(3)
"""
either_way = pytest.mark.parametrize("fork", [True, False])


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.syspath_prepend(tmp_path)

    def run(fork, seconds=0):
        process = Process(["program", str(seconds)], fork=fork)
        return process, json.loads(next(process.lines()))

    return run


def processes(*pids):
    return [process for process in psutil.process_iter() if process.pid in pids]


@either_way
def test_it_has_the_environment_and_folder_of_the_moment_and_leaves_nothing(run, fork, monkeypatch, tmp_path):
    run(fork)[0].wait()
    monkeypatch.setenv("MARK", "new")
    monkeypatch.chdir(tmp_path)
    process, seen = run(fork)
    assert process.wait() == 3
    assert (seen["mark"], seen["folder"], seen["status of a child"]) == ("new", str(tmp_path), 1)
    assert_all_end(processes(seen["helper"]))


@either_way
def test_a_stop_and_a_kill_are_told_apart(run, fork):
    process, _ = run(fork, 100)
    process.stop()
    assert process.wait() == -signal.SIGTERM

    process, seen = run(fork, 100)
    os.kill(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    assert_all_end(processes(seen["helper"]))


def test_a_child_can_be_interrupted_although_its_parent_is_a_background_job(run):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert not run(fork=False)[1]["ignores SIGINT"]
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(not CAN_FORK, reason="nothing is forked on this machine")
def test_a_fork_server_that_died_harms_no_running_stage_and_is_replaced(run):
    process, _ = run(True, 100)
    server = psutil.Process(process.pid).parent()
    server.kill()
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
    assert run(True)[0].wait() == 3
    assert process.wait(0) is None
    process.stop()


@pytest.mark.usefixtures("run")
def test_it_ends_with_a_parent_that_is_killed(tmp_path):
    script = "from flows.engine.process import *; print(next(Process(['program', '100']).lines()), flush=True)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        parent.stdout.readline()
        descendants = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(descendants) >= 2
    assert_all_end(descendants)


def test_starting_a_process_does_not_take_the_exit_status_of_another(monkeypatch):
    """`multiprocessing` polls every child when it starts one, and a status can be read only once."""
    read_signed = multiprocessing.forkserver.read_signed

    def read_slowly(descriptor):
        time.sleep(0.05)
        return read_signed(descriptor)

    monkeypatch.setattr(multiprocessing.forkserver, "read_signed", read_slowly)
    processes = [Process(["this"]) for _ in range(15)]
    assert [process.wait() for process in processes] == [0] * 15


FROM_A_SECOND_CHECKOUT = """
from flows.engine.process import Process, start_fork_server
start_fork_server([])
print(*Process(["where"]).lines())
"""


def test_a_child_imports_from_the_launchers_checkout_and_not_the_installed_one(tmp_path):
    for package in ("common", "flows"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "where.py").write_text("import common.text; print(common.text.__file__)")
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONSAFEPATH", "PYTHONPATH")}
    output = subprocess.check_output([sys.executable, "-c", FROM_A_SECOND_CHECKOUT], cwd=tmp_path, env=environment)
    assert output.decode().strip() == str(tmp_path / "common/text.py")
