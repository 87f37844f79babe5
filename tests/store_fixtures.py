"""Object stores on loopback. Their addresses go into the environment, which every stage inherits."""

from pathlib import Path

import pytest

from common import files
from flows.config.data_folder import SAMPLE


@pytest.fixture(scope="session")
def environment():
    with pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.fixture(scope="session")
def gcs(environment):
    from gcp_storage_emulator.server import create_server

    from flows.server.local import available_port

    port = available_port()
    environment.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    with create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
        yield with_sample("gs://bucket")


@pytest.fixture(scope="session")
def s3(environment):
    import httpx
    from moto.server import ThreadedMotoServer

    from flows.server.local import available_port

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
