"""Runs the flow in this process: against the user's Prefect server if one is set, else a temporary one."""

import os
import re
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import UUID

from common.errors import InputError
from common.imports import import_quickly
from common.redaction import redact
from flows.build import retrying
from flows.configuration.request import Request
from flows.execution.forks import warm_up
from flows.orchestration.backlog import add_to_backlog, deliver_backlog
from flows.orchestration.launch import HEAD_START, LOCAL_REQUEST, Launch
from flows.orchestration.server import Server, connected, free_port, prefect_home
from flows.plan import Plan
from flows.preflight import pending_stages
from flows.stages.stage import Stage

DELIVERY_SECONDS, SETTLING_SECONDS = 10, 0.2
_NAMES_A_SERVER = re.compile(rb"(?im)api.url|tool\.prefect|^\W*api\b")


def run_flow(request: Request) -> dict[str, str]:
    """Where each stage's artifact is."""
    # A wrong path or setting should not wait for a server.
    pending = retrying(lambda: _pending_stages(request), lambda event: None)
    if not find_spec("prefect"):
        raise InputError("A tracked run needs Prefect, which is not installed here. Add --untracked to run without it.")
    # The terminal already shows all that matters; the server still gets every log line.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if api := _users_server():
        warm_up(pending)
        _check_server(api)
        LOCAL_REQUEST.set(request)
        try:
            return _flow()(**request.flow_parameters())
        finally:
            LOCAL_REQUEST.set(None)
    if pending:
        return _run_with_temporary_server(request)
    with Launch(request) as launch:
        launch.build_without_tasks()
    add_to_backlog(launch.builder)
    return launch.builder.folders()


def _run_with_temporary_server(request: Request) -> dict[str, str]:
    """A server takes many seconds to start, so the stages begin meanwhile."""
    with closing(Server(free_port(), ui=False)) as server:
        launch = Launch(request)
        try:
            with launch:
                launch.begin_stages()
                return _run_flow_of(launch, server)
        finally:
            if not launch.flow_run:
                add_to_backlog(launch.builder)


def _run_flow_of(launch: Launch, server: Server) -> dict[str, str]:
    with launch.terminal.waiting("starting Prefect"):
        flow = _flow()
        server.wait_until_ready()
    with connected(server):
        deliver_backlog()
        HEAD_START.set(launch)
        try:
            return flow(**launch.builder.plan.request.flow_parameters())
        finally:
            HEAD_START.set(None)
            _deliver_records()
            if launch.flow_run:
                _wait_until_stored(launch.flow_run)


def _flow() -> Any:
    return import_quickly("flows.orchestration.pipeline").full_pipeline


def _pending_stages(request: Request) -> list[Stage]:
    plan = Plan(request)
    plan.store.digests.save()  # The flow makes a plan of its own, which need not read the inputs again.
    return pending_stages(plan, plan.statuses())


def _users_server() -> str | None:
    """Importing Prefect takes seconds, so it is asked only if a file of its settings may name a server."""
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or prefect_home() / "profiles.toml"
    settings_files = [Path(name).expanduser() for name in (profiles, ".env", "prefect.toml", "pyproject.toml")]
    if not any(path.is_file() and _NAMES_A_SERVER.search(path.read_bytes()) for path in settings_files):
        return os.environ.get("PREFECT_API_URL")
    from prefect.settings import PREFECT_API_URL

    return PREFECT_API_URL.value()


def _check_server(api: str) -> None:
    import httpx
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if isinstance(client.api_healthcheck(), httpx.TransportError):
            raise InputError(
                f"No Prefect server answers at {redact(api)}. Start it, or unset PREFECT_API_URL "
                "to run with a temporary one."
            )


def _deliver_records() -> None:
    """Task states and logs travel in the background, and must arrive before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(DELIVERY_SECONDS)
    APILogWorker.drain_all(DELIVERY_SECONDS)


def _wait_until_stored(flow_run: UUID) -> None:
    """The server stores task states in the background too, and says nothing when it has."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId

    this_run = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run]))
    deadline, before = time.monotonic() + DELIVERY_SECONDS, None
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            states = {task.id: task.state_name for task in client.read_task_runs(flow_run_filter=this_run)}
            if states and states == before and {"Pending", "Running"}.isdisjoint(states.values()):
                return
            before = states
            time.sleep(SETTLING_SECONDS)
