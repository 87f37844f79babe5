"""Sends a flow run's logs, progress and results to Prefect."""

import json
import math
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import Any
from uuid import UUID

import psutil
from prefect import artifacts, get_client, get_run_logger
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType
from prefect.events import emit_event
from prefect.runtime import flow_run
from prefect.states import Crashed, State

from common.redaction import redact
from flows.engine.jobs import Event
from flows.engine.progress import Terminal, progress_text
from flows.report.summary import Summary
from flows.report.tables import funnels, read_manifests
from flows.store.artifact import Artifact
from flows.store.runs import is_running

# Updates are throttled, because `--watch` prints a line for each progress update and for each log line.
PROGRESS_SECONDS = 15
LOG_SECONDS = 30
# How long a finished run waits for its pending requests to be sent.
FLUSH_SECONDS = 20
# The key of a label on each flow run. Its value is the host, the pid and the start time of the run's process.
PROCESS_LABEL = "storycloze.process"


class Tracker(AbstractContextManager):
    """Sends requests to Prefect from a background thread, so that a server outage cannot delay or fail a stage."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._flow_run = UUID(flow_run.id)
        self._requests = ThreadPoolExecutor(1)
        # For each stage: its progress artifact, when that was last updated, and when progress was last logged.
        self._bars: dict[str, Any] = {}
        self._updated_at: dict[str, float] = {}
        self._logged_at: dict[str, float] = {}
        self._send(self._label_process)
        self._send(mark_killed_runs)

    def __exit__(self, *_: object) -> None:
        wait([self._send(self._wait_for_task_states)], FLUSH_SECONDS)
        self._requests.shutdown(wait=False, cancel_futures=True)

    def _send(self, request: Callable[..., object], *arguments: Any, **keywords: Any) -> Future[None]:
        def attempt() -> None:
            try:
                request(*arguments, **keywords)
            except Exception as error:
                get_run_logger().warning("A request to Prefect failed: %s", redact(str(error)))

        self._latest_request = self._requests.submit(copy_context().run, attempt)
        return self._latest_request

    def listen(self, stage: str, event: Event) -> None:
        self._terminal.show(stage, event)
        if event["event"] == "progress":
            self._advance(stage, event)
            return
        get_run_logger().info("%s: %s", stage, redact(event["message"]))
        if link := event.get("link"):
            self._send(artifacts.create_link_artifact, link, event["message"])

    def _advance(self, stage: str, event: Event) -> None:
        is_complete = event["done"] >= event["total"]
        if is_complete and stage not in self._logged_at and event["unit"] != "steps":
            return  # Skip work that ends within a second, except training, whose event carries metrics.
        now = time.monotonic()
        if is_complete or now - self._logged_at.get(stage, -math.inf) >= LOG_SECONDS:
            self._logged_at[stage] = now
            get_run_logger().info("%s: %s", stage, redact(progress_text(event)))
        if is_complete or (
            self._latest_request.done() and now - self._updated_at.get(stage, -math.inf) >= PROGRESS_SECONDS
        ):
            self._updated_at[stage] = now
            self._send(self._update_bar, stage, event)

    def _update_bar(self, stage: str, event: Event) -> None:
        percent = min(100.0, 100 * event["done"] / event["total"])
        text = f"{stage}: {progress_text(event)}"
        if stage in self._bars:
            artifacts.update_progress_artifact(self._bars[stage], percent, text)
        else:
            self._bars[stage] = artifacts.create_progress_artifact(percent, description=text)

    def publish_counts(self, stage: str, artifact: Artifact) -> None:
        text = f"`{redact(artifact.url)}`\n\n```json\n{json.dumps(artifact.manifest.counts, indent=1)}\n```"
        # Pass no key, so that Prefect shows the counts under the task, and not in its list of results.
        self._send(artifacts.create_markdown_artifact, text, description=f"{stage}: output folder and counts")

    def publish_funnel(self, folders: dict[str, str]) -> None:
        rows = [
            {"source": source, "unit": unit, "outcome": outcome, "count": count}
            for source, steps in funnels(read_manifests(folders)).items()
            for unit, outcome, count in steps
        ]
        if rows:
            self._send(artifacts.create_table_artifact, rows, "funnel", "How much text was kept, and how much dropped")

    def publish_summary(self, summary: Summary) -> None:
        """Logs the summary, and creates its artifacts."""
        get_run_logger().info("Summary\n%s", summary.text)
        if summary.claims:
            self._send(artifacts.create_table_artifact, summary.claims, "claims", "The verdicts on the paper's claims")
        if summary.results:
            self._send(artifacts.create_table_artifact, summary.results, "results", summary.headline)
        if summary.report:
            text = f"The report is `{summary.report}`.\n\n```\n{summary.text}\n```"
            self._send(artifacts.create_markdown_artifact, text, "report", f"The summary of {summary.report}")

    def _label_process(self) -> None:
        process = psutil.Process()
        label = f"{socket.gethostname()} {process.pid} {process.create_time()}"
        with get_client(sync_client=True) as client:
            client.update_flow_run_labels(self._flow_run, {PROCESS_LABEL: label})

    def _wait_for_task_states(self) -> None:
        """Waits until the server has stored the tasks' states, which it does in the background."""
        deadline = time.monotonic() + FLUSH_SECONDS / 2
        previous_states = None
        while time.monotonic() < deadline:
            states = {task.id: task.state_name for task in _task_runs(self._flow_run)}
            if states == previous_states and {"Pending", "Running"}.isdisjoint(states.values()):
                return
            previous_states = states
            time.sleep(0.5)


def announce(state: State) -> None:
    """Emits the final state's message as a Prefect event.

    `prefect deployment run --watch` always prints events, whereas it prints logs only if the server streams them.
    """
    resource = {"prefect.resource.id": f"storycloze.run.{flow_run.id}", "prefect.resource.name": str(state.message)}
    emit_event("storycloze.result", resource)


def mark_killed_runs() -> None:
    """Marks this machine's flow runs as crashed if they were killed before they could record a final state."""
    running = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=[StateType.RUNNING]))
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=filters.FlowRunFilter(state=running)):
            host, *process = str(run.labels.get(PROCESS_LABEL)).split()
            if host == socket.gethostname() and not is_running(int(process[0]), float(process[1])):
                for task in _task_runs(run.id):
                    if task.state and not task.state.is_final():
                        client.set_task_run_state(task.id, Crashed(), force=True)
                client.set_flow_run_state(run.id, Crashed(message="The run's process was killed."), force=True)


def _task_runs(run: UUID) -> list[Any]:
    with get_client(sync_client=True) as client:
        return client.read_task_runs(flow_run_filter=filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[run])))
