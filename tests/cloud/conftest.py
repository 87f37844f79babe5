"""Stand-ins for the cloud's services. Their addresses go into the environment, which every stage inherits."""

import os
import uuid
from pathlib import Path

import httpx
import pytest

from common import files
from flows.config.sources import SAMPLE
from flows.server.local import available_port
from tests.cloud.docker_stub import DockerStub
from tests.servers import serving, storycloze_serve


@pytest.fixture(scope="session")
def environment():
    with pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.fixture(scope="session")
def gcs(environment):
    from gcp_storage_emulator.server import create_server

    port = available_port()
    environment.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    with create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
        yield with_sample("gs://bucket")


@pytest.fixture(scope="session")
def s3(environment):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := available_port(), verbose=False)
    server.start()
    environment.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    httpx.put(f"http://127.0.0.1:{port}/bucket").raise_for_status()
    yield with_sample("s3://bucket")
    server.stop()


def with_sample(bucket):
    for path in Path(SAMPLE).glob("*/*"):
        files.write_bytes(f"{bucket}/data/{path.relative_to(SAMPLE)}", path.read_bytes())
    return bucket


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
