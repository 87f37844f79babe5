"""Servers on loopback, for tests to talk to."""

import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil

from flows.server.local import available_port
from flows.store.runs import read_runs
from tests.helpers import BIN, ENDLESS, TINY, wait_for, wait_for_training

LONG = [*TINY, *ENDLESS]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def body(self):
        return json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")

    def answer(self, value, status=200):
        data = b"" if status == 204 else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


@contextmanager
def serving(handler, **state):
    """The state becomes the server's attributes, which a handler finds on `self.server`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@dataclass
class Prefect:
    folder: Path
    api: str
    login: tuple[str, str] | None = None
    process: subprocess.Popen | None = None

    def __post_init__(self):
        self.environment = {**os.environ, "PREFECT_API_URL": self.api}
        if self.login:
            self.environment["PREFECT_API_AUTH_STRING"] = ":".join(self.login)

    def prefect(self, *arguments, cwd=None, status=0):
        environment = {**self.environment, "PWD": str(cwd or self.folder)}
        result = subprocess.run(
            [BIN / "prefect", *arguments],
            env=environment,
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def find(self, kind, **filters):
        return httpx.post(f"{self.api}/{kind}/filter", json=filters, auth=self.login).raise_for_status().json()

    def start(self, name, *options, deployment="local", **parameters):
        """A filter that finds what belongs to the run."""
        run = ["deployment", "run", f"full-pipeline/{deployment}", "--flow-run-name", name]
        self.prefect(*run, "--params", json.dumps(parameters), *options)
        return {"flow_runs": {"name": {"any_": [name]}}}

    def cancel(self, run):
        self.prefect("flow-run", "cancel", self.find("flow_runs", **run)[0]["id"])


@contextmanager
def started(*arguments, **options):
    """A running storycloze command. It is killed at the end, so that one that will not stop fails its test."""
    with subprocess.Popen([BIN / "storycloze", *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def storycloze_serve(folder):
    port = available_port()
    with started("serve", "--port", str(port), cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            assert f"http://127.0.0.1:{port}" in process.stdout.readline()
            family = psutil.Process(process.pid).children(recursive=True)
            yield Prefect(folder, f"http://127.0.0.1:{port}/api", process=process)
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(150)
    assert_all_end(family)


def users_folder(path):
    """With modules of the user's own, named like ours."""
    (path / "flows").mkdir()
    for name in ("model.py", "common.py", "pipelines.py", "flows/__init__.py"):
        (path / name).write_text("raise SystemExit('the wrong module was imported')")
    return path


def training_processes(store):
    wait_for_training(store)
    (run,) = (run for run in read_runs(str(store)) if run.is_live)
    return psutil.Process(run.pid).children(recursive=True)


def assert_all_end(processes):
    def lives(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(lives, processes)), 30)
