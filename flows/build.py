"""Builds a plan's stages: claims a folder, runs the job, tries again where that may help, and commits."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TypeVar

from common.errors import DryRun, InputError, PassingError, StageError, is_passing
from common.job import Counts, Job
from flows.cache.recipes import Recipe
from flows.cache.runs import Run
from flows.cache.store import Artifact
from flows.configuration.request import Request
from flows.execution.containers import container_worker
from flows.execution.jobs import Event, Worker, follow, local_worker
from flows.plan import Artifacts, Plan
from flows.preflight import hardware_check, input_check, pending_stages
from flows.stages.stage import Stage

Result = TypeVar("Result")
Listener = Callable[[Event], None]

RETRY_SECONDS = (1, 3, 9, 27)


def retrying(work: Callable[[], Result], listen: Listener, pause: Callable[[float], object] = time.sleep) -> Result:
    """Tries again after passing errors, with longer and longer pauses."""
    for seconds in RETRY_SECONDS:
        try:
            return work()
        except Exception as error:
            if not is_passing(error):
                raise
            listen(_note(f"trying again in {seconds} s after: {error}"))
        pause(seconds)
    try:
        return work()
    except Exception as error:
        if is_passing(error):
            raise StageError(f"Gave up after {len(RETRY_SECONDS) + 1} tries: {error}") from None
        raise


def _note(message: str) -> Event:
    return {"event": "note", "message": message}


class Builder:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.store = plan, plan.store
        self.artifacts: Artifacts = {}
        self._workers: set[Worker] = set()
        self._training = threading.Semaphore(plan.settings["compute.side_by_side"])
        self._cores, self._stopped = threading.Semaphore(max(os.cpu_count() or 1, 2)), threading.Event()
        try:
            self._run = Run(self.store.url, plan.command)
        except OSError as error:
            if is_passing(error):
                raise
            raise InputError(f"Cannot write to the store {self.store.url}: {error}. Choose another --store.") from None

    def check(self) -> None:
        """Refuses, before any long work, whatever can be known to fail."""
        pending = pending_stages(self.plan)
        if job := input_check(self.plan, pending):
            self._follow(local_worker(job), lambda event: None)
        if job := hardware_check(self.plan, pending):
            self._follow(self._trainer(job), lambda event: None)

    def build(self, stage: Stage, listen: Listener) -> bool:
        """Whether the stage had to run. All that it needs must have been built, unless the run is a dry one."""
        if not self.artifacts.keys() >= set(self.plan.upstream(stage)):
            return False
        try:
            return retrying(lambda: self._build(stage, listen), listen, self._pause)
        except DryRun as outcome:
            listen(_note(str(outcome)))
            return False
        except (StageError, OSError) as error:
            raise StageError(f"{stage.name} failed. {error}") from None

    def _trainer(self, job: Job) -> AbstractContextManager[Worker]:
        image = self.plan.settings["compute.image"]
        return container_worker(job, image) if image else local_worker(job, "model.training.launch")

    def _build(self, stage: Stage, listen: Listener) -> bool:
        waited = False
        while True:
            _, artifact, reason = self.plan.status(stage, self.artifacts)
            if artifact:
                self._run.needs(stage.name, artifact.url)
                self.artifacts[stage.name] = artifact
                listen({"event": "cached", "message": "cached" if reason == "up to date" else reason})
                return False
            recipe = self.plan.recipe(stage, self.artifacts)
            if folder := self.store.claim(
                stage.name, recipe.key, self._run.name, stage.name in self.plan.request.force
            ):
                break
            if not waited:
                listen(_note("another run is building this; waiting for it"))
            waited = True
            self._pause(1)
        self._run.needs(stage.name, folder)
        with self._training if stage.trains else self._cores:
            self._pause(0)  # The run may have been stopped while this stage waited for its turn.
            listen({"event": "started", "message": f"running ({reason})"})
            self.artifacts[stage.name] = self._make(stage, recipe, folder, listen)
        return True

    def _make(self, stage: Stage, recipe: Recipe, folder: str, listen: Listener) -> Artifact:
        began = time.monotonic()
        job = self.plan.job(stage, self.artifacts, folder)
        counts = self._follow(self._trainer(job) if stage.trains else local_worker(job), listen)
        seconds = round(time.monotonic() - began, 1)
        manifest = {
            "stage": stage.name,
            "key": recipe.key,
            **asdict(recipe),
            "runner": self._runner(stage),
            "counts": counts,
            "timings": {"finished": datetime.now(UTC).isoformat(), "seconds": seconds},
        }
        artifact = retrying(lambda: self.store.commit(folder, manifest), listen, self._pause)
        listen({"event": "finished", "message": f"done in {seconds:,.0f} s"})
        return artifact

    def _runner(self, stage: Stage) -> str:
        if "beam" in stage.sections:
            return self.plan.settings["beam.runner"]
        return "docker" if stage.trains and self.plan.settings["compute.image"] else "process"

    def _follow(self, starting: AbstractContextManager[Worker], listen: Listener) -> Counts:
        self._pause(0)
        with starting as worker:
            self._workers.add(worker)
            try:
                self._pause(0)
                return follow(worker, listen)
            except PassingError:
                self._pause(0)
                raise
            finally:
                self._workers.discard(worker)

    def _pause(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise StageError("It was stopped. The same command resumes.")

    def close(self) -> None:
        """Stops whatever still runs. Training writes a checkpoint first."""
        self._stopped.set()
        for worker in list(self._workers):
            worker.stop()
        self._run.end()


@contextmanager
def started(request: Request, listen: Listener, check: bool = True) -> Iterator[Builder]:
    """A builder for the request. Leaving the block, for whatever reason, stops its processes."""
    with closing(retrying(lambda: Builder(Plan(request)), listen)) as builder:
        if check:
            retrying(builder.check, listen)
        yield builder
