"""Runs a stage's function in a process of its own, and reads its JSON lines."""

import json
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any, Protocol

from common.errors import ERROR_KINDS, StageError, TransientError
from common.events import EVENT_MARK
from common.job import Counts, Job
from flows.engine import docker
from flows.engine.process import Process, start_fork_server
from flows.graph.stage import Stage, StageKind

Event = dict[str, Any]
Listener = Callable[[Event], None]
# The slow imports that come with each of a stage's libraries.
_SLOW_IMPORTS = {
    "pyarrow": ["pyarrow.parquet", "pyarrow.compute"],
    "spacy": ["spacy.lang.en"],
    "torch": ["torch"],
    "scikit-learn": ["sklearn.linear_model", "sklearn.feature_extraction", "sklearn.decomposition"],
    "matplotlib": ["matplotlib.figure", "matplotlib.backends.backend_svg"],
    "scipy": ["scipy.stats"],
}
LAST_LINES = 20
KILLED_HINT = (
    " It was killed, as the system does when memory runs out. Training needs less with a larger `accumulation`, "
    "and `storycloze estimate` shows how much."
)


class JobProcess(Protocol):
    def lines(self) -> Iterator[str]: ...

    def wait(self) -> int | None: ...

    def stop(self) -> None: ...


def ignore_event(event: Event) -> None:
    pass


def preload_libraries(stages: list[Stage]) -> None:
    modules = [module for stage in stages for name in stage.code.libraries for module in _SLOW_IMPORTS.get(name, [])]
    if any(stage.kind is StageKind.BEAM for stage in stages):
        modules += ["pipelines.beam", "apache_beam"]
    if any(stage.trains for stage in stages):
        modules.append("torch._dynamo")  # Every optimizer imports it. A name that is gone is skipped.
    if stages:
        start_fork_server(modules)


@contextmanager
def start_worker(job: Job, trains: bool = False) -> Iterator[JobProcess]:
    """Runs the job in a process or, if it trains and an image is set, in a container. Leaving the block stops it."""
    image = job.settings["compute"]["image"] if trains else ""
    # A job's URLs and options may hold credentials, so it stays out of the store.
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(asdict(docker.job_for_image(job) if image else job), file)
        file.flush()
        if image:
            with docker.run_container(image, job, file.name) as container:
                yield container
        else:
            process = Process(["model.training.launch" if trains else "common.worker", file.name])
            try:
                yield process
            finally:
                process.stop()


def stream_events(worker: JobProcess, listen: Listener) -> Counts:
    """Passes on the job's events and returns its counts. If it fails, raises the kind of error that it reported."""
    last_lines: deque[str] = deque(maxlen=LAST_LINES)
    outcomes: dict[str, Event] = {}
    for line in worker.lines():
        event = {"event": "log", "message": line}
        if EVENT_MARK in line:
            with suppress(ValueError):
                event = json.JSONDecoder().raw_decode(line, line.index(EVENT_MARK))[0]
        if event["event"] in ("done", "error"):
            outcomes.setdefault(event["event"], event)
            continue
        if event["event"] == "log":
            last_lines.append(line)
        listen(event)
    status = worker.wait()
    if error := outcomes.get("error"):
        raise ERROR_KINDS[error["kind"]](error["message"])
    if status and "done" not in outcomes:
        # A process that a signal ended, as when memory ran short, may do better next time.
        failure = TransientError if status > 128 or status < 0 else StageError
        hint = KILLED_HINT if status in (-signal.SIGKILL, 128 + signal.SIGKILL) else ""
        raise failure("\n".join([f"Its process ended with status {status}.{hint}", *last_lines]))
    return outcomes.get("done", {}).get("counts", {})
