"""Stand-ins for the cloud's services. Their addresses go into the environment, which every stage inherits."""

import os
import uuid
from pathlib import Path

import pytest

from tests.cloud.docker_stub import DockerStub
from tests.servers import serving, storycloze_serve


@pytest.fixture(scope="session")
def engine(environment):
    with serving(DockerStub, containers=[], security=[]) as server:
        environment.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        yield server


@pytest.fixture(scope="session")
def no_credentials(environment):
    environment.setenv("PYTHONPATH", str(Path(__file__).parent / "no_credentials"), prepend=os.pathsep)


@pytest.fixture
def dataflow(gcs, no_credentials):
    """The stub, whose `request` holds the options that send a run to it."""
    from tests.cloud.dataflow_stub import DataflowStub

    with serving(DataflowStub, jobs=[], idle=False) as server:
        options = ["--project=my-project", "--region=us-east1", "--sdk_container_image=registry/worker"]
        endpoint = f"--dataflow_endpoint=http://localhost:{server.server_port}"
        server.request = {"data": f"{gcs}/data", "beam_options": [*options, "--no_auth", endpoint]}
        server.options, server.store = options, f"{gcs}/{uuid.uuid4().hex}"
        yield server


@pytest.fixture(scope="module")
def served(gcs, no_credentials, tmp_path_factory):
    with storycloze_serve(tmp_path_factory.mktemp("served")) as prefect:
        yield prefect
