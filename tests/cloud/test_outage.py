"""Monitoring never holds up or ends the work."""

import os
import subprocess
import sys
from urllib.parse import urlparse

import pytest

from flows.server.local import available_port
from tests.helpers import pending, set_options
from tests.servers import started

pytestmark = pytest.mark.xdist_group("deployments")

PROXY = """
import asyncio, sys

async def pipe(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def connect(reader, writer):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", sys.argv[2])
    await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer), return_exceptions=True)

async def main():
    server = await asyncio.start_server(connect, "127.0.0.1", sys.argv[1])
    print(flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


def test_a_run_goes_on_to_its_report_while_the_server_is_away(served, store):
    port, settings = available_port(), ["pretrain.steps=100"]
    environment = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROXY, str(port), str(urlparse(served.api).port)], **output) as proxy:
        proxy.stdout.readline()
        with started("run", "--store", store, *set_options(*settings), env=environment, **output) as run:
            try:
                next(line for line in run.stderr if line.split()[:2] == ["pretrain", "running"])
            finally:
                proxy.kill()
            results, errors = run.communicate(timeout=150)
    assert run.returncode == 0, errors
    assert results.endswith("report.html\n")
    assert "Prefect's record of this run is incomplete" in errors
    assert "Traceback" not in errors
    assert pending(store, set=settings) == {}
