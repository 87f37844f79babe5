"""The files in infra/ and the steps of docs/scaling.md, run as far as one machine can."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from string import Template

import httpx
import pytest

from flows.engine.process import Process
from flows.server.local import available_port
from tests.helpers import BIN, ROOT, wait_for
from tests.servers import Handler, Prefect, serving

SECRETS = {"POSTGRES_PASSWORD": "k3y", "PREFECT_LOGIN": "me:s3cret"}
PAGE = (ROOT / "docs/scaling.md").read_text()
STEPS = dict(re.findall(r"^\*\*(\d)\. .*?```sh\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
MOCK_PLAN = """
mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      name   = "projects/my-project/serviceAccounts/account@my-project.iam.gserviceaccount.com"
      member = "serviceAccount:account@my-project.iam.gserviceaccount.com"
    }
  }
}

run "plan" {
  command = plan
  assert {
    condition     = strcontains(google_compute_instance.gpu[0].metadata.startup-script, "'https://HOST/api'")
    error_message = "The worker does not get the server's address."
  }
}
"""
# It fails at first, as apt-get does while another process holds one of its locks.
LOCKED_APT = """
if [ "$1" = "$LOCKED" ] && [ "$(grep -c "^apt-get $1" "$CALLS")" -le "$ERROR_KINDS" ]; then
  echo "E: Could not get lock" >&2
  exit 100
fi
"""


class Shell:
    """Runs scripts in a folder, with stand-ins that only record their calls in place of some programs."""

    def __init__(self, folder):
        self.folder, self.programs, self._calls = folder, folder / "stand-ins", folder / "calls"
        self.programs.mkdir()
        self._calls.touch()
        for name in ("docker", "gcloud", "tofu"):
            self.stand_in(name)

    def stand_in(self, name, script=""):
        (self.programs / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "$CALLS"\n{script}')
        (self.programs / name).chmod(0o755)

    def run(self, script, status=0, **variables):
        path = f"{self.programs}:{BIN}:{os.environ['PATH']}"
        stand_ins = {"PATH": path, "CALLS": str(self._calls), "TMPDIR": str(self.folder)}
        result = subprocess.run(
            ["bash", "-euc", script],
            cwd=self.folder,
            env={**os.environ, **variables, **stand_ins},
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def calls(self, start=""):
        return [call for call in self._calls.read_text().splitlines() if call.startswith(start)]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"{' or '.join(programs)} is not installed")


def compose(**secrets):
    command = ["docker-compose", "--file", ROOT / "infra/prefect/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True)


@needs("tofu")
def test_opentofu_validates_and_plans_with_the_pages_variables(shell, tmp_path):
    folder = shutil.copytree(ROOT / "infra/gcp", tmp_path / "gcp")
    (folder / "plan.tftest.hcl").write_text(MOCK_PLAN)
    # conda-forge files the provider under Terraform's registry.
    installed = Path(shutil.which("tofu")).parents[1] / "plugins/registry.terraform.io"
    shutil.copytree(installed, tmp_path / "plugins/registry.opentofu.org", copy_function=os.symlink)
    shell.stand_in("pip")
    shell.stand_in("cp")
    shell.run(STEPS["7"], PROJECT="my-project", BUCKET="gs://bucket", **SECRETS)
    variables = shell.calls("tofu")[0].partition(" apply ")[2].split()

    init = ["init", "-backend=false", f"-plugin-dir={tmp_path}/plugins"]
    for arguments in (["fmt", "-check"], init, ["validate"], ["test", *variables]):
        result = subprocess.run(["tofu", *arguments], cwd=folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def boot(shell, status=0, **variables):
    """Runs the GPU machine's start-up script, with a temporary folder for /opt and /root."""
    for name in ("nvidia-ctk", "pip", "python", "sleep", "systemctl", "systemd-run"):
        shell.stand_in(name)
    shell.stand_in("apt-get", LOCKED_APT)
    shell.stand_in("python3", f'mkdir -p "$4" && ln -s {shell.programs} "$4/bin"')
    values = {"bucket": "gs://bucket", "region": "r", "registry": "registry", "api_url": "url", "secret": "login"}
    script = Template((ROOT / "infra/gcp/start-worker.sh.tftpl").read_text()).safe_substitute(values)
    return shell.run(re.sub("/(opt|root)", rf"{shell.folder}/\1", script), status, **variables)


@pytest.mark.parametrize("locked", ["update", "install"])
def test_the_worker_starts_once_apts_lock_is_free(shell, locked):
    boot(shell, LOCKED=locked, ERROR_KINDS="3")
    assert len(shell.calls(f"apt-get {locked}")) == 4
    assert len(shell.calls("sleep")) == 3
    assert "--constraint constraints.txt" in shell.calls("pip install")[0]
    assert shell.calls()[-1].startswith("systemd-run")


def test_the_start_script_gives_up_on_a_lock_that_stays(shell):
    assert "apt could not install python3-venv" in boot(shell, status=1, LOCKED="update", ERROR_KINDS="1000")
    assert not shell.calls("systemd-run")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("gcloud auth login", "gcloud config set project"),
        ("gcloud config set project", "gcloud services enable"),
        ("serviceusage.googleapis.com", "application-default login"),
        ("cloudresourcemanager.googleapis.com", "application-default login"),
        ("application-default login", "infra/gcp apply"),
        ("configure-docker", "docker push"),
        ("$BUCKET/release", "gpu_worker="),
        ("gpu_worker=", "secrets versions add"),
        ("work-pool create", "deploy --all"),
    ],
)
def test_the_page_makes_each_thing_before_it_is_needed(earlier, later):
    commands = "".join(STEPS.values())
    assert commands.index(earlier) < commands.index(later)


def test_the_page_installs_the_pinned_versions():
    installs = re.findall(r"pip install.*", PAGE)
    assert installs
    assert all("--constraint constraints.txt" in install for install in installs)


def test_beam_accepts_the_pages_options(shell, gcs, no_credentials):
    options = " ".join(re.findall(r'"(--.*)",', (ROOT / "infra/gcp/outputs.tf").read_text()))
    options = re.sub(r"\$\{.*?\}", "mine", options.replace("${var.region}", "us-central1"))
    shell.stand_in("tofu", f"echo {options}")
    # The sample is too small for the paper's vocabulary.
    command = f"{STEPS['4'].rstrip()} --dry_run=True --untracked --set bpe.vocab_size=300"
    assert "the options are valid" in shell.run(command, BUCKET=gcs)


@needs("docker-compose")
def test_compose_is_on_loopback_and_has_no_default_password():
    services = json.loads(compose(**SECRETS).stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    for missing in SECRETS:
        assert f"set {missing}" in compose(**{**SECRETS, missing: ""}).stderr


@needs("docker-compose", "openssl")
def test_the_page_writes_the_secrets_once_where_compose_finds_them(shell, tmp_path):
    shutil.copytree(ROOT / "infra/prefect", tmp_path / "infra/prefect", ignore=shutil.ignore_patterns(".env"))
    shell.stand_in("docker", 'docker-compose "$2" "$3" config > config.yaml')
    first, second = (shell.run(STEPS["6"] + 'printf %s "$PREFECT_LOGIN"') for _ in range(2))
    assert first == second
    assert f"PREFECT_SERVER_API_AUTH_STRING: {first}\n" in (tmp_path / "config.yaml").read_text()


def test_images_have_the_pinned_versions():
    pinned = dict(re.findall(r"^(.+)==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    assert f"_sdk:{pinned['apache-beam']}\n" in (ROOT / "docker/worker.Dockerfile").read_text()
    assert f"prefect:{pinned['prefect']}-" in (ROOT / "infra/prefect/compose.yaml").read_text()


@contextmanager
def postgresql():
    """Its address. PostgreSQL refuses to run as root."""
    user, port = "nobody" if os.getuid() == 0 else None, available_port()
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
def test_the_pages_deployment_runs_on_postgresql_behind_a_login(shell, tmp_path):
    service, port = json.loads(compose(**SECRETS).stdout)["services"]["server"], available_port()
    server = Prefect(tmp_path, f"http://127.0.0.1:{port}/api", ("me", "s3cret"))

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{server.api}/health")

    with postgresql() as address, serving(Handler) as refusing, ExitStack() as stack:

        def start(arguments, environment):
            process = Process(["prefect", *arguments], environment, fork=False)
            threading.Thread(target=list, args=[process.lines()], daemon=True).start()
            stack.callback(process.stop, 10)

        settings = {name: value.replace("@database", f"@{address}") for name, value in service["environment"].items()}
        # Creating a pool makes the server ask GitHub for the types of worker. Refused, it uses its own list.
        settings |= {"https_proxy": refusing.url, "HTTPS_PROXY": refusing.url}
        start(["server", "start", "--host", "127.0.0.1", "--port", str(port)], settings)
        wait_for(answers)
        health_check = service["healthcheck"]["test"][-1].replace(":4200", f":{port}")
        subprocess.run([sys.executable, "-c", health_check], check=True)
        assert httpx.post(f"{server.api}/flows/filter").status_code == 401

        shutil.copy(ROOT / "prefect.yaml", tmp_path)
        shell.run(STEPS["8"], **server.environment, BUCKET="gs://bucket")
        (scheduled,) = server.find("flow_runs")
        assert scheduled["work_pool_name"] == "storycloze"
        parameters = {"preset": "paper", "data": "gs://bucket/data", "store": "gs://bucket/artifacts"}
        assert scheduled["parameters"] == {**parameters, "image": "storycloze-train"}
        assert {found["job_variables"]["env"]["STORYCLOZE_FOLDER"] for found in server.find("deployments")} == {"/"}
        # That run needs a cloud, so the worker gets a small one instead.
        httpx.delete(f"{server.api}/flow_runs/{scheduled['id']}", auth=server.login).raise_for_status()

        start(["worker", "start", "--pool", "storycloze", "--type", "process"], server.environment)
        run = server.start("kept", "--watch", stages=["segment-books", "stories"], store=f"{tmp_path}/artifacts")
        wait_for(lambda: [task["state_name"] for task in server.find("task_runs", **run)] == ["Completed"] * 3)
    assert list(tmp_path.glob("artifacts/stories/*/manifest.json"))
