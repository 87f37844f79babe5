"""Beam's options, and the local runner's worker processes."""

import ipaddress
import json
import subprocess
import sys

import pytest

from common.errors import InputError
from pipelines.beam.runners import parsed_options
from pipelines.settings import BeamSettings

pytestmark = pytest.mark.slow

# It runs in its own process, since a failed job leaves threads behind.
LAUNCHER = """
import json, os, signal, sys
import psutil
from common.job import Job
from pipelines.beam.runners import start_job
from pipelines.beam.work import WorkItem

launcher, action, folder = os.getpid(), *sys.argv[1:]

def work(item):
    assert os.getpid() != launcher
    if action == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    sockets = [found for pid in (launcher, os.getpid()) for found in psutil.Process(pid).net_connections()]
    with open(f"{folder}/{item.name}.json", "w") as file:
        json.dump([found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN], file)
    return {}

items = [WorkItem(str(number), 1, None) for number in range(2)]
with start_job(Job("", folder, settings={"beam": {"workers": 2}}), "Probe", work, items) as running:
    while not running.wait():
        pass
print(running.error, flush=True)
for worker in psutil.Process().children(recursive=True):
    worker.kill()
os._exit(0)
"""


def launch(action, folder):
    command = [sys.executable, "-c", LAUNCHER, action, str(folder)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=180).stdout


def test_the_local_runner_listens_only_on_loopback(tmp_path):
    assert launch("listen", tmp_path).strip() == "None"
    addresses = [ipaddress.ip_address(text) for text in json.loads((tmp_path / "0.json").read_text())]
    assert addresses
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses)


def test_a_dead_worker_fails_the_job(tmp_path):
    assert "The Beam job failed" in launch("die", tmp_path)


def test_known_options_are_parsed():
    options = parsed_options(BeamSettings(options=("--region", "us-east1", "--num_workers=3")))
    assert (options["region"], options["num_workers"]) == ("us-east1", 3)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--regoin=x", "has the option --regoin"),
        ("--regio=x", "has the option"),
        ("--num_workers=x", "Invalid Beam option"),
    ],
)
def test_a_bad_option_is_refused(option, message):
    with pytest.raises(InputError, match=message):
        parsed_options(BeamSettings(options=(option,)))
