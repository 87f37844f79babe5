"""The files in infra/, checked by their own tools, and the Compose file's server settings on real PostgreSQL."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from flows.execution.processes import Process
from flows.orchestration.server import free_port
from tests.helpers import ROOT, wait_for
from tests.servers import Prefect

SECRETS = {"POSTGRES_PASSWORD": "k3y", "PREFECT_LOGIN": "me:s3cret"}


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"{' or '.join(programs)} is not installed")


def compose(**secrets):
    command = ["docker-compose", "--file", ROOT / "infra/prefect/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True)


@needs("tofu")
def test_opentofu_validates(tmp_path):
    folder, plugins = (
        shutil.copytree(ROOT / "infra/gcp", tmp_path / "gcp"),
        Path(shutil.which("tofu")).parents[1] / "plugins",
    )
    for arguments in (["fmt", "-check"], ["init", "-backend=false", f"-plugin-dir={plugins}"], ["validate"]):
        result = subprocess.run(["tofu", *arguments], cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@needs("docker-compose")
def test_compose_is_on_loopback_and_has_no_default_password():
    services = json.loads(compose(**SECRETS).stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    for missing in SECRETS:
        assert f"set {missing}" in compose(**{**SECRETS, missing: ""}).stderr


def test_images_have_the_pinned_versions():
    pinned = dict(re.findall(r"^(.+)==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    assert f"_sdk:{pinned['apache-beam']}\n" in (ROOT / "docker/worker.Dockerfile").read_text()
    assert f"prefect:{pinned['prefect']}-" in (ROOT / "infra/prefect/compose.yaml").read_text()


@contextmanager
def postgresql():
    """Its address. PostgreSQL refuses to run as root."""
    user, port = "nobody" if os.getuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "password").write_text(SECRETS["POSTGRES_PASSWORD"])
        options = {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        subprocess.run(
            ["initdb", "-D", "db", "-U", "prefect", "--pwfile=password", "--auth-host=scram-sha-256"], **options
        )
        subprocess.run(["pg_ctl", "-D", "db", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start"], **options)
        try:
            subprocess.run(["createdb", "-h", folder, "-p", str(port), "-U", "prefect", "prefect"], **options)
            yield f"127.0.0.1:{port}"
        finally:
            subprocess.run(["pg_ctl", "-D", "db", "-m", "immediate", "stop"], **options)


@needs("docker-compose", "initdb")
def test_the_deployment_runs_on_postgresql_behind_a_login(tmp_path):
    settings, port = json.loads(compose(**SECRETS).stdout)["services"]["server"]["environment"], free_port()
    server = Prefect(tmp_path, f"http://127.0.0.1:{port}/api", ("me", "s3cret"))

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{server.api}/health")

    with postgresql() as address, ExitStack() as stack:

        def start(arguments, environment):
            stack.callback(Process(["-m", "prefect", *arguments], environment, subprocess.DEVNULL).stop, 10)

        settings = {name: value.replace("@database", f"@{address}") for name, value in settings.items()}
        start(["server", "start", "--host", "127.0.0.1", "--port", str(port)], settings)
        wait_for(answers)
        assert httpx.post(f"{server.api}/flows/filter").status_code == 401
        start(["worker", "start", "--pool", "storycloze", "--type", "process"], server.environment)
        wait_for(lambda: server.find("work_pools"))
        shutil.copy(ROOT / "prefect.yaml", tmp_path)
        server.prefect("--no-prompt", "deploy", "--all")
        run = server.start("kept", "--watch", stages=["segment-books", "stories"])
        wait_for(lambda: [task["state_name"] for task in server.find("task_runs", **run)] == ["Completed"] * 3)
    assert list(tmp_path.glob("artifacts/stories/*/manifest.json"))
