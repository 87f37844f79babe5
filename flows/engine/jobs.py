"""Runs a stage's function in a process of its own, and reads its events."""

import json
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO, Protocol

from common.errors import ERROR_KINDS, StageError, TransientError
from common.events import events_path
from common.job import Counts, Job
from common.stopping import GRACE_SECONDS
from flows.engine import docker
from flows.engine.container_access import UserData, access_for
from flows.engine.process import Process, start_fork_server
from flows.graph.stage import Stage, StageKind
from model.settings import ComputeSettings

Event = dict[str, Any]
Listener = Callable[[Event], None]
# For each library that a stage may use, the modules that are slow to import.
_SLOW_IMPORTS = {
    "pyarrow": ["pyarrow.parquet", "pyarrow.compute"],
    "torch": ["torch"],
    "scikit-learn": ["sklearn.linear_model", "sklearn.feature_extraction", "sklearn.decomposition"],
    "matplotlib": ["matplotlib.figure", "matplotlib.backends.backend_svg"],
    "scipy": ["scipy.stats"],
}
# How many lines of a failed process's output its error message shows.
ERROR_OUTPUT_LINES = 20
POLL_SECONDS = 0.1
# If signal N ends a process, shells and Docker report the status 128 + N, and Python reports -N.
SIGNAL_STATUS_BASE = 128
KILLED_HINT = (
    " It was killed, which usually means that the machine ran out of memory. Gradient accumulation, such as "
    "--set pretrain.accumulation=4, reduces the memory that training needs. "
    "`storycloze estimate` shows how much it needs."
)


class JobProcess(Protocol):
    def lines(self) -> Iterator[str]: ...

    def wait(self) -> int | None: ...

    def stop(self, grace: float = GRACE_SECONDS) -> None: ...


class Worker:
    """A running job: its process or container, and the file to which it appends its events."""

    def __init__(self, process: JobProcess, events_file: BinaryIO) -> None:
        self._process = process
        self._events_file = events_file
        self._unfinished_line = b""

    def events(self) -> Iterator[Event]:
        """Yields the job's events until it ends. Each line that it prints is a `log` event."""
        output: SimpleQueue[str | None] = SimpleQueue()
        threading.Thread(target=self._forward_output, args=[output], daemon=True).start()
        while True:
            with suppress(Empty):
                if (line := output.get(timeout=POLL_SECONDS)) is None:
                    break
                yield {"event": "log", "message": line}
            yield from self._new_events()
        self.wait()
        yield from self._new_events()

    def _forward_output(self, output: SimpleQueue[str | None]) -> None:
        try:
            for line in self._process.lines():
                output.put(line)
        finally:
            output.put(None)

    def _new_events(self) -> list[Event]:
        *lines, self._unfinished_line = (self._unfinished_line + self._events_file.read()).split(b"\n")
        return [json.loads(line) for line in lines]

    def wait(self) -> int | None:
        return self._process.wait()

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        self._process.stop(grace)


def ignore_event(event: Event) -> None:
    pass


def preload_libraries(stages: list[Stage]) -> None:
    """Starts importing the stages' slow libraries in the background, so that their processes start quickly."""
    modules = [module for stage in stages for name in stage.code.libraries for module in _SLOW_IMPORTS.get(name, [])]
    # Every text stage lists spaCy among its libraries, but only a stage that loads a spaCy model imports it.
    if any("spacy" in stage.code.libraries and stage.code.models for stage in stages):
        modules.append("spacy.lang.en")
    if any(stage.kind is StageKind.BEAM for stage in stages):
        modules += ["pipelines.beam", "apache_beam"]
    if any(stage.trains for stage in stages):
        modules.append("torch._dynamo")  # Every optimizer imports it. The fork server skips a missing module.
    if stages:
        # Every stage imports these two. The stages' own code is not preloaded, since it may be edited during a run.
        start_fork_server(list(dict.fromkeys(["fsspec", "typer", *modules])))


@contextmanager
def start_worker(job: Job, trains: bool = False) -> Iterator[Worker]:
    """Runs the job in a process. A training job runs in a container instead if `compute.image` is set.

    Leaving the block stops the job.
    """
    image = job.section("compute", ComputeSettings).image if trains else ""
    # A job's URLs and options may contain credentials, so its file is not written to the store.
    with tempfile.TemporaryDirectory(prefix="storycloze-") as folder:
        job_path = f"{folder}/job.json"
        Path(job_path).write_text(json.dumps(asdict(docker.job_for_image(job) if image else job)))
        with open(events_path(job_path), "w+b") as events_file:
            if image:
                access = access_for(job, job_path, _observe_user_data(job))
                with docker.run_container(image, job, job_path, access) as container:
                    yield Worker(container, events_file)
            else:
                process = Process(["model.training.launch" if trains else "common.worker", job_path])
                try:
                    yield Worker(process, events_file)
                finally:
                    process.stop()


def _observe_user_data(job: Job) -> UserData:
    """Runs one small step of the user's network on the host, to learn which files the container needs."""
    trainings = [training for training in job.subjobs or [job] if training.user_files]
    if not trainings:
        return UserData()
    observation = Job("model.training.trials.observe_files", settings=job.settings, subjobs=trainings)
    with start_worker(observation) as worker:
        return UserData(**stream_events(worker, ignore_event))


def stream_events(worker: Worker, listen: Listener) -> Counts:
    """Forwards the job's events and returns its counts. Raises unless the job finished and exited with status 0."""
    last_lines: deque[str] = deque(maxlen=ERROR_OUTPUT_LINES)
    outcomes: dict[str, Event] = {}
    for event in worker.events():
        if event["event"] in ("done", "error"):
            outcomes.setdefault(event["event"], event)
            continue
        if event["event"] == "log":
            last_lines.append(event["message"])
        listen(event)
    if error := outcomes.get("error"):
        raise ERROR_KINDS[error["kind"]](error["message"])
    status = worker.wait() or 0
    if status or "done" not in outcomes:
        # A process that was ended by a signal, for example for lack of memory, may succeed on a retry.
        failure = TransientError if status > SIGNAL_STATUS_BASE or status < 0 else StageError
        hint = KILLED_HINT if status in (-signal.SIGKILL, SIGNAL_STATUS_BASE + signal.SIGKILL) else ""
        raise failure("\n".join([f"The stage's process ended early, with status {status}.{hint}", *last_lines]))
    return outcomes["done"]["counts"]
