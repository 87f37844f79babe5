"""Builds a plan's stages: claims a folder, runs the job, tries again where that may help, and commits."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from common import files
from common.errors import DryRun, InputError, PassingError, StageError, is_passing, is_refusal, refusal
from common.job import FILE_NAMES, NAMING_FILES, Counts
from common.parallel import for_each
from common.redaction import redacted
from flows.cache.data_files import changed_data_files, data_digests, keep_data_files
from flows.cache.recipes import Recipe
from flows.cache.runs import FINISHED, Run, read_run
from flows.cache.store import ADOPTED, RECIPE, Artifact, read_artifact
from flows.configuration.machines import machine_count
from flows.configuration.request import Request
from flows.execution.forks import starter_for, warm_up
from flows.execution.jobs import Event, Worker, follow, local_worker
from flows.execution.training import training_worker
from flows.execution.turns import Turns
from flows.inputs import Inputs
from flows.plan import Artifacts, Plan
from flows.preflight import hardware_check, input_check, notices, pending_stages
from flows.recording import run_details
from flows.stages.stage import Stage, Work
from pipelines.file_names import current_names, rename_files

Result = TypeVar("Result")
Listener = Callable[[Event], None]

RETRY_SECONDS = (1, 3, 9, 27)


def retrying(work: Callable[[], Result], listen: Listener, pause: Callable[[float], object] = time.sleep) -> Result:
    """Tries again after passing errors, with longer and longer pauses. A cluster's packages have no tenacity."""
    pauses = iter(RETRY_SECONDS)
    while True:
        try:
            return work()
        except Exception as error:
            if is_refusal(error):
                raise refusal(error) from None
            if not is_passing(error):
                raise
            if (seconds := next(pauses, None)) is None:
                raise StageError(f"Gave up after {len(RETRY_SECONDS) + 1} tries: {error}") from None
            listen(_note(f"trying again in {seconds} s after: {error}"))
        pause(seconds)


def _note(message: str) -> Event:
    return {"event": "note", "message": message}


class Builder:
    def __init__(self, plan: Plan, command: str = "run") -> None:
        self.plan, self.store = plan, plan.store
        self.artifacts: Artifacts = {}
        self._workers: set[Worker] = set()
        self._turns, self._stopped = Turns(plan.settings), threading.Event()
        self._machines = machine_count(plan.settings)
        try:
            self.run = Run(self.store.url, plan.command, **run_details(plan, command))
        except OSError as error:
            if is_passing(error):
                raise
            raise InputError(f"Cannot write to the store {self.store.url}: {error}. Choose another --store.") from None

    def check(self, listen: Listener) -> None:
        """Refuses, before any long work, whatever can be known to fail."""
        statuses = self.plan.statuses()
        # Recorded at once, so that `gc` spares what this run has yet to reach.
        self.run.needs_all({status.stage: status.artifact.url for status in statuses if status.artifact})
        pending = pending_stages(self.plan, statuses)
        warm_up(pending)
        for message in notices(self.plan, statuses):
            listen(_note(message))
        if job := input_check(self.plan, pending):
            self._follow(local_worker(job), lambda event: None)
        if job := hardware_check(self.plan, pending):
            listen(_note("taking a trial step of the training"))
            self._follow(training_worker(job), listen)

    def waits_for(self, stage: Stage) -> list[str]:
        """The stages that must have ended before this one starts."""
        if self._machines == 1:
            return self.plan.upstream(stage)
        # The machines' launchers take the stages one by one, so that they meet for the same training.
        names = [other.name for other in self.plan.stages]
        return names[: names.index(stage.name)]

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

    def folders(self) -> dict[str, str]:
        """Where the artifacts are, in the order of the stages."""
        return {
            stage.name: self.artifacts[stage.name].url for stage in self.plan.stages if stage.name in self.artifacts
        }

    def keep(self, stage: Stage, artifact: Artifact) -> None:
        self.run.needs(stage.name, artifact.url)
        self.artifacts[stage.name] = artifact

    def claim(self, stage: Stage, recipe: Recipe, basis: str, again: bool = False) -> str | None:
        found = self.store.find(stage.name, recipe.key) if stage.work is Work.SCORING else None
        again |= stage.name in self.plan.request.force or bool(found and changed_data_files(found, stage, self.store))
        folder = self.store.claim(stage.name, recipe.key, self.run.name, again, basis)
        if folder:
            self.run.needs(stage.name, folder)
        return folder

    def _build(self, stage: Stage, listen: Listener) -> bool:
        waited = False
        while True:
            _, artifact, reason = self.plan.status(stage, self.artifacts)
            if artifact:
                self.keep(stage, self._with_current_names(stage, artifact))
                listen({"event": "cached", "message": "cached" if reason == "up to date" else reason})
                return False
            inputs = Inputs(self.plan, stage, self.artifacts)
            claimed = self.claim(stage, inputs.recipe, inputs.basis)
            if folder := claimed or self._folder_to_join(stage, inputs.recipe):
                break
            if not waited:
                listen(_note("another run is building this; waiting for it"))
            waited = True
            self._pause(1)
        with self._turns.of(stage):
            self._pause(0)  # The run may have been stopped while this stage waited for its turn.
            inputs.require_ready()
            listen({"event": "started", "message": f"running ({reason if claimed else 'with the other machines'})"})
            self.keep(stage, self._make(stage, inputs, folder, listen))
        return True

    def _with_current_names(self, stage: Stage, artifact: Artifact) -> Artifact:
        """After a corpus file was renamed, a copy that has the new name. No work is done again."""
        if stage.name in self.plan.used or FILE_NAMES not in artifact.manifest["files"]:
            return artifact
        job = self.plan.job(stage, self.artifacts, "")
        if files.read_json(f"{artifact.url}/{FILE_NAMES}") == current_names(job):
            return artifact
        recipe, basis = self.plan.recipe(stage, self.artifacts), f"a copy of {files.name_of(artifact.url)}"
        if not (folder := self.claim(stage, recipe, basis, again=True)):
            return artifact  # Another run is making that copy.
        unchanged = [name for name in artifact.manifest["files"] if name not in NAMING_FILES]
        for_each(lambda name: files.copy(f"{artifact.url}/{name}", f"{folder}/{name}"), unchanged)
        rename_files(replace(job, output=folder), artifact.url)
        return self.store.commit(folder, artifact.manifest | {"data": recipe.data, "run": self.run.name})

    def _folder_to_join(self, stage: Stage, recipe: Recipe) -> str | None:
        """Of the launchers on several machines, one holds the claim, and the others train in its folder."""
        folder = self.store.unfinished(stage.name, recipe.key) if stage.trains and self._machines > 1 else None
        owner = folder and self.store.owner(folder)
        record = read_run(self.store.url, owner) if owner else None
        return folder if record and record.machines > 1 else None

    def _make(self, stage: Stage, inputs: Inputs, folder: str, listen: Listener) -> Artifact:
        began, recipe = time.monotonic(), inputs.recipe
        job = self.plan.job(stage, self.artifacts, folder)
        adopted = {"adopted": files.read_json(url)} if files.exists(url := f"{folder}/{ADOPTED}") else {}
        if stage.trains:
            files.write_json(f"{folder}/{RECIPE}", asdict(recipe))
        data_before = data_digests(stage, self.store)
        worker = training_worker if stage.trains else local_worker
        counts = self._follow(worker(job, start=starter_for(stage)), listen)
        inputs.require_unchanged(folder)
        seconds = round(time.monotonic() - began, 1)
        manifest = {
            "stage": stage.name,
            "key": recipe.key,
            **asdict(recipe),
            **adopted,
            "run": self.run.name,
            "data_files": keep_data_files(stage, self.store, data_before, folder),
            "sample": self.plan.sources.is_sample,
            "runner": self._runner(stage),
            "counts": redacted(counts),
            "timings": {"finished": datetime.now(UTC).isoformat(), "seconds": seconds},
        }
        artifact = retrying(lambda: self._commit(folder, manifest), listen, self._pause)
        listen({"event": "finished", "message": f"done in {seconds:,.0f} s"})
        return artifact

    def _commit(self, folder: str, manifest: dict[str, Any]) -> Artifact:
        """Only the claim's holder commits. A launcher that joined it waits, and takes over if it has died."""
        while not self.store.take(folder, self.run.name):
            if artifact := read_artifact(folder):
                return artifact
            self._pause(0.2)
        return self.store.commit(folder, manifest)

    def _runner(self, stage: Stage) -> str:
        if stage.work is Work.BEAM:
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

    def close(self, outcome: str = "interrupted") -> None:
        """Stops whatever still runs. Training writes a checkpoint first."""
        self._stopped.set()
        # All at once, since each may take its time.
        stopping = [threading.Thread(target=worker.stop) for worker in list(self._workers)]
        for thread in stopping:
            thread.start()
        for thread in stopping:
            thread.join()
        self.run.end(FINISHED if len(self.artifacts) == len(self.plan.stages) else outcome)


@contextmanager
def started(request: Request, listen: Listener, check: bool = True, command: str = "run") -> Iterator[Builder]:
    """A builder for the request. Leaving the block, for whatever reason, stops its processes."""
    builder, outcome = retrying(lambda: Builder(Plan(request), command), listen), "interrupted"
    try:
        if check:
            retrying(lambda: builder.check(listen), listen)
        yield builder
        outcome = "partial"  # Unless every stage is there, as after a dry run or an adoption it may not be.
    except KeyboardInterrupt:
        listen(_note("stopping; any training writes a checkpoint first. The same command resumes."))
        raise
    except Exception:
        outcome = "failed"
        raise
    finally:
        builder.close(outcome)
