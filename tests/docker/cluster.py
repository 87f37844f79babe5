"""The cluster of infra/cluster/compose.yaml, with stand-in images and ports of its own."""

import os
import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

from s3fs import S3FileSystem

from flows.server.local import available_port
from tests.helpers import ROOT

LOGIN = ("admin", "s3cret")
SERVICES_IMAGE = "storycloze-test-services"


@dataclass
class Cluster:
    project: str
    # What Compose and a launcher on this machine need.
    environment: dict[str, str]

    def compose(self, *arguments):
        command = ["docker-compose", "--project-name", self.project, "--file", ROOT / "infra/cluster/compose.yaml"]
        result = subprocess.run([*command, *arguments], env=self.environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    @property
    def network(self):
        return f"{self.project}_default"

    @property
    def scheduler(self):
        return f"tcp://127.0.0.1:{self.environment['SCHEDULER_PORT']}"

    @property
    def s3(self):
        return S3FileSystem(endpoint_url=self.environment["AWS_ENDPOINT_URL"], use_listings_cache=False)


@contextmanager
def running_cluster(*services):
    ports = {name: str(available_port()) for name in ("STORE_PORT", "SCHEDULER_PORT", "PREFECT_PORT")}
    settings = {
        **dict.fromkeys(["STORE_IMAGE", "POSTGRES_IMAGE", "PREFECT_IMAGE"], SERVICES_IMAGE),
        "POSTGRES_PASSWORD": "s3cret",
        "PREFECT_LOGIN": ":".join(LOGIN),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['STORE_PORT']}",
    }
    cluster = Cluster(f"storycloze-test-{uuid.uuid4().hex[:8]}", os.environ | ports | settings)
    try:
        cluster.compose("up", "--detach", "--wait", "--pull=never", *services)
        yield cluster
    finally:
        cluster.compose("down", "--volumes", "--timeout=1")
