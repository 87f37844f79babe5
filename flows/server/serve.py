"""`storycloze serve`: a Prefect server and a worker, with the deployments registered."""

import os
import sys
import threading
from contextlib import suppress
from typing import Any

import psutil
from prefect import Flow, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from common.errors import StageError
from common.stopping import GRACE_SECONDS
from flows.engine.process import Process
from flows.server.local import WORKDIR_ENV, local_server
from flows.server.tracking import mark_killed_runs

POOL = "storycloze"
# Each deployment's description and default parameters. prefect.yaml declares the same three deployments.
DEPLOYMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "local": ("Runs every stage on the worker's machine. With no parameters, it runs the bundled sample.", {}),
    "docker": (
        "Trains in the Docker image `storycloze-train`, and runs the other stages on the worker's machine.",
        {"image": "storycloze-train"},
    ),
    "dataflow": (
        "Prepares the text on Google Cloud Dataflow. It needs gs:// URLs for `data` and `store`, and `beam_options`.",
        {"runner": "DataflowRunner"},
    ),
}
WORKER_STOP_SECONDS = 30


def serve(flow: Flow, port: int) -> None:
    """Runs a Prefect server and a worker for the flow's deployments until the process is interrupted."""
    with local_server(port, ui=True) as url:
        _register(flow)
        mark_killed_runs()
        environment = {"PREFECT_API_URL": f"{url}/api", "PREFECT_WORKER_QUERY_SECONDS": "2"}
        worker = Process(["prefect", "worker", "start", "--pool", POOL, "--type", "process"], environment, fork=False)
        output = threading.Thread(target=_print_lines, args=[worker], daemon=True)
        output.start()
        try:
            print(f"Prefect is serving at {url}. In another terminal:\n")
            print(
                f"  export PREFECT_API_URL={url}/api\n  prefect deployment run {flow.name}/local --watch\n", flush=True
            )
            while output.is_alive():
                output.join(1)
            raise StageError("The Prefect worker ended unexpectedly. Its last output is printed above.")
        finally:
            _stop_flow_runs(worker)
            worker.stop(WORKER_STOP_SECONDS)


def _print_lines(worker: Process) -> None:
    for line in worker.lines():
        with suppress(OSError):  # Keep reading even if printing fails, or the worker would block on its pipe.
            print(line, file=sys.stderr)


def _stop_flow_runs(worker: Process) -> None:
    """Stops the flow runs while the worker and server are up, so that each can save a checkpoint and its state."""
    with suppress(psutil.NoSuchProcess):
        descendants = psutil.Process(worker.pid).children(recursive=True)
        for run in psutil.Process(worker.pid).children():
            with suppress(psutil.NoSuchProcess):
                run.terminate()
        psutil.wait_procs(descendants, GRACE_SECONDS)


def _register(flow: Flow) -> None:
    with get_client(sync_client=True) as client:
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template), overwrite=True)
    # Limit Prefect's console log to warnings, because the flow already prints its progress.
    environment = {WORKDIR_ENV: os.getcwd(), "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING"}
    for name, (description, parameters) in DEPLOYMENTS.items():
        deployment: Any = flow.to_deployment(
            name,
            description=description,
            parameters=parameters,
            work_pool_name=POOL,
            job_variables={"env": environment},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        deployment.apply()
