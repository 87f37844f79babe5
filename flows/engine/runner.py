"""Builds a plan's stages: claims a folder, runs the job, retries transient failures, and commits the artifact.

An artifact is a stage's finished output folder. A run claims a folder so that no other run builds in it, and commits
the artifact by writing its manifest: the record of its files and of how they were built.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, TypeVar

from common import files
from common.errors import DryRun, InputError, StageError, TransientError, auth_error, is_auth_error, is_retryable
from common.job import BEST, EARLIER, FILE_NAMES, PROVENANCE_FILES, Counts, Job
from common.parallel import for_each
from common.redaction import redact, redacted
from common.user_code import is_user_class
from flows.config.request import Request
from flows.config.schema import machine_count
from flows.engine.cache_miss import NEVER_BUILT, evaluation_on_other_sets
from flows.engine.data_files import changed_files, find_current, with_current_digests
from flows.engine.jobs import Event, Listener, Worker, ignore_event, preload_libraries, start_worker, stream_events
from flows.engine.plan import UP_TO_DATE, Artifacts, Plan, cached
from flows.engine.preflight import hardware_check, input_check, notices
from flows.engine.resources import ResourceLimiter
from flows.engine.snapshot import InputSnapshot
from flows.graph.stage import Stage, StageKind, role_of
from flows.report.summary import Summary, summarise
from flows.store.artifact import Artifact, Manifest, read_artifact
from flows.store.keys import Recipe
from flows.store.runs import FINISHED, RunRecorder, read_run
from flows.store.store import ADOPTED, RECIPE
from model.user_code.reads import Read, record_names, record_reads, recorded_reads
from pipelines.file_names import current_names, rename_files

Result = TypeVar("Result")

RETRY_SECONDS = (1, 3, 9, 27)
# A training attempt that ran this long has saved checkpoints, so its failure resets the retry count. A run that lasts
# for days can then survive many transient failures.
PROGRESS_SECONDS = 1800
# The last file that training writes to `best/`. Copied from `model.folder`, because importing that module loads torch.
BEST_RECORD_FILE = "heldout.json"


def with_retries(
    work: Callable[[], Result], listen: Listener, pause: Callable[[float], object] = time.sleep, resumes: bool = False
) -> Result:
    """Calls `work`, and retries transient errors with exponential backoff.

    Set `resumes` if `work` continues from checkpoints. An attempt that lasts longer than PROGRESS_SECONDS then
    resets the retry count. The `tenacity` library is not used, because it is not installed on a training cluster.
    """
    pauses = iter(RETRY_SECONDS)
    while True:
        began = time.monotonic()
        try:
            return work()
        except Exception as error:
            if is_auth_error(error):
                raise auth_error(error) from None
            if not is_retryable(error):
                raise
            if resumes and time.monotonic() - began > PROGRESS_SECONDS:
                pauses = iter(RETRY_SECONDS)
            if (seconds := next(pauses, None)) is None:
                raise StageError(f"Gave up after {len(RETRY_SECONDS) + 1} tries: {error}") from None
            listen(_note(f"trying again in {seconds} s after: {error}"))
        pause(seconds)


def _note(message: str) -> Event:
    return {"event": "note", "message": message}


class Runner:
    """Builds the stages of one plan and records the run. Several threads may build different stages at once."""

    def __init__(self, plan: Plan, command: str = "run") -> None:
        self.plan = plan
        self.store = plan.store
        self.artifacts: Artifacts = {}
        self._workers: set[Worker] = set()
        self._limiter = ResourceLimiter(plan.settings)
        self._stopped = threading.Event()
        self._machines = machine_count(plan.settings)
        try:
            self.run = RunRecorder(self.store.url, plan.configuration_hash, **_run_details(plan, command))
        except OSError as error:
            if is_retryable(error):
                raise
            raise InputError(f"Cannot write to the store {self.store.url}: {error}. Choose another --store.") from None

    def preflight(self, listen: Listener) -> None:
        """Runs the preflight checks, which raise for problems that can be detected before any long work."""
        statuses = self.plan.statuses()
        # Record the cached artifacts now, so that `gc` does not remove one before this run reaches its stage.
        self.run.use({stage: artifact.url for stage, artifact in cached(statuses).items()})
        pending = self.plan.pending(statuses)
        preload_libraries(pending)
        for message in notices(self.plan, statuses):
            listen(_note(message))
        if job := input_check(self.plan, pending):
            self._run_job(job, ignore_event)
        if job := hardware_check(self.plan, pending, cached(statuses)):
            listen(_note("running a trial training step"))
            self._run_job(job, listen, trains=True)

    def waits_for(self, stage: Stage) -> Sequence[str]:
        """Returns the stages that must have ended before this one starts."""
        if self._machines == 1:
            return self.plan.upstream(stage)
        # Every machine runs the stages one at a time in the same order, so that all reach a training stage together.
        names = [other.name for other in self.plan.stages]
        return names[: names.index(stage.name)]

    def build(self, stage: Stage, listen: Listener) -> bool:
        """Builds the stage unless it is cached, and returns whether it ran.

        The stage is skipped if an upstream stage was a dry run, and so produced no artifact.
        """
        if not self.artifacts.keys() >= set(self.plan.upstream(stage)):
            return False
        try:
            record_and_forward = partial(self._record_progress, stage, listen)
            return with_retries(
                lambda: self._build(stage, record_and_forward), listen, self._sleep_unless_stopped, resumes=stage.trains
            )
        except DryRun as outcome:
            listen(_note(str(outcome)))
            return False
        except (StageError, OSError) as error:
            raise StageError(f"{stage.name} failed. {error}") from None
        finally:
            self.run.set_progress(stage.name, None)

    def _record_progress(self, stage: Stage, listen: Listener, event: Event) -> None:
        """Forwards the event, and saves the stage's progress in the run's record, where `status` reads it."""
        if event["event"] == "started":
            self.run.set_progress(stage.name, {})
        elif event["event"] == "progress":
            self.run.set_progress(stage.name, {name: event[name] for name in ("done", "total", "unit", "rate")})
        listen(event)

    def folders(self) -> dict[str, str]:
        """Returns the folder of each artifact, in the order of the stages."""
        return {
            stage.name: self.artifacts[stage.name].url for stage in self.plan.stages if stage.name in self.artifacts
        }

    @cached_property
    def summary(self) -> Summary:
        return with_retries(lambda: summarise(self.plan.request, self.run.record, self.folders()), ignore_event)

    def best_models(self) -> Iterator[tuple[str, str]]:
        """Yields the name of each unfinished training stage that has saved its best weights, and their folder."""
        record = self.run.record
        for stage in self.plan.stages:
            if stage.trains and stage.name in record.artifacts and stage.name not in self.artifacts:
                folder = f"{record.folder(self.store.url, stage.name)}/{BEST}"
                if files.exists(f"{folder}/{BEST_RECORD_FILE}"):
                    yield stage.name, folder

    def record_artifact(self, stage: Stage, artifact: Artifact) -> None:
        self.run.use({stage.name: artifact.url})
        self.artifacts[stage.name] = artifact

    def claim(self, stage: Stage, recipe: Recipe, input_stamp: str, force: bool = False) -> str | None:
        """Returns a folder to build the stage in, or None if another run is building it or has just built it."""
        force |= stage.name in self.plan.request.force
        if any(map(is_user_class, stage.code.classes)):
            force |= bool(self.store.find(stage.name, recipe.key)) and not find_current(self.store, stage, recipe.key)
            unfinished = self.store.unfinished(stage.name, recipe.key)
            is_abandoned = unfinished and self.store.owner(unfinished) in (None, self.run.name)
            if unfinished and is_abandoned and changed_files(recorded_reads(unfinished), stage, self.store):
                self.store.invalidate(unfinished)
        folder = self.store.claim(stage.name, recipe.key, self.run.name, force, input_stamp)
        if folder:
            self.run.use({stage.name: folder})
        return folder

    def _build(self, stage: Stage, listen: Listener) -> bool:
        waited = False
        while True:
            _, artifact, reason = self.plan.status(stage, self.artifacts)
            if artifact:
                self.record_artifact(stage, self._with_current_names(stage, artifact))
                listen({"event": "cached", "message": "cached" if reason == UP_TO_DATE else reason})
                return False
            inputs = InputSnapshot(self.plan, stage, self.artifacts)
            claimed = self.claim(stage, inputs.recipe, inputs.stamp)
            if folder := claimed or self._folder_to_join(stage, inputs.recipe):
                break
            if not waited:
                listen(_note("another run is building this stage; waiting for it"))
            waited = True
            self._sleep_unless_stopped(1)
        with self._limiter.slot(stage):
            self._sleep_unless_stopped(0)  # The run may have been stopped while this stage waited for a slot.
            inputs.require_ready()
            message = f"running ({reason if claimed else 'with the other machines'})"
            listen({"event": "started", "message": message, "is_first_build": reason == NEVER_BUILT})
            self.record_artifact(stage, self._run_stage(stage, inputs, folder, listen))
        return True

    def _with_current_names(self, stage: Stage, artifact: Artifact) -> Artifact:
        """Returns the artifact. If a corpus file has been renamed, returns a copy that records the new file names."""
        if stage.name in self.plan.used or FILE_NAMES not in artifact.manifest.files:
            return artifact
        job = self.plan.job(stage, self.artifacts, "")
        if files.read_json(f"{artifact.url}/{FILE_NAMES}") == current_names(job):
            return artifact
        recipe = self.plan.recipe(stage, self.artifacts)
        input_stamp = f"a copy of {files.name_of(artifact.url)}"
        if not (folder := self.claim(stage, recipe, input_stamp, force=True)):
            return artifact  # Another run is making that copy.
        unchanged = [name for name in artifact.manifest.files if name not in PROVENANCE_FILES]
        for_each(lambda name: files.copy(f"{artifact.url}/{name}", f"{folder}/{name}"), unchanged)
        rename_files(replace(job, output=folder), artifact.url)
        return self.store.commit(folder, replace(artifact.manifest, data=recipe.data, run=self.run.name))

    def _folder_to_join(self, stage: Stage, recipe: Recipe) -> str | None:
        """Returns the folder that another machine has claimed for this stage, in multi-machine training."""
        folder = self.store.unfinished(stage.name, recipe.key) if stage.trains and self._machines > 1 else None
        owner = folder and self.store.owner(folder)
        record = read_run(self.store.url, owner) if owner else None
        return folder if record and record.machines > 1 else None

    def _run_stage(self, stage: Stage, inputs: InputSnapshot, folder: str, listen: Listener) -> Artifact:
        began = time.monotonic()
        recipe = inputs.recipe
        job = self.plan.job(stage, self.artifacts, folder)
        may_reuse = stage.role == "evaluate" and stage.name not in self.plan.request.force
        # An evaluation also depends on the files read by its `fit` stage, and by any earlier evaluation that it reuses.
        inherited_from = [self.artifacts[name] for name in stage.needs if role_of(name) == "fit"]
        if may_reuse and (earlier := evaluation_on_other_sets(self.store, stage, recipe)):
            job = replace(job, inputs=job.inputs | {EARLIER: earlier.url})
            inherited_from.append(earlier)
        if inherited := [read for source in inherited_from for read in source.manifest.reads]:
            record_reads(folder, "inherited", inherited)
        adopted = files.read_json(url) if files.exists(url := f"{folder}/{ADOPTED}") else []
        if stage.trains:
            files.write_json(f"{folder}/{RECIPE}", recipe.recipe_fields())
        earlier_read_logs = record_names(folder) if job.user_files else set()
        counts = self._run_job(job, listen, stage.trains)
        inputs.require_unchanged(folder)
        if missing := stage.missing_outputs(files.listing(folder), counts):
            raise StageError(f"The stage ended, but did not write {' or '.join(missing)}. Run the same command again.")
        reads = self._unchanged_reads(stage, folder, earlier_read_logs) if job.user_files else []
        seconds = round(time.monotonic() - began, 1)
        manifest = Manifest(
            **recipe.recipe_fields(),
            stage=stage.name,
            run=self.run.name,
            runner=self._where_it_runs(stage),
            sample=self.plan.sources.is_sample,
            counts=redacted(counts),
            timings={"finished": datetime.now(UTC).isoformat(), "seconds": seconds},
            adopted=adopted,
            reads=reads,
        )
        artifact = with_retries(lambda: self._commit(folder, manifest), listen, self._sleep_unless_stopped)
        listen({"event": "finished", "message": f"done in {seconds:,.0f} s"})
        return artifact

    def _unchanged_reads(self, stage: Stage, folder: str, earlier_read_logs: set[str]) -> list[Read]:
        """Returns the files that the user's code read. Raises, and invalidates the attempt, if one has changed."""
        reads = recorded_reads(folder, ignored=earlier_read_logs)
        if changed := changed_files(reads, stage, self.store):
            self.store.invalidate(folder)
            raise TransientError(f"{changed[0]} changed while it was being read")
        return sorted(set(with_current_digests(reads, stage, self.store)))

    def _commit(self, folder: str, manifest: Manifest) -> Artifact:
        """Writes the manifest if this run has claimed the folder.

        In distributed training, only one machine holds the claim. The others wait for its manifest, and one of them
        takes over the claim if the holder dies.
        """
        while not self.store.lock(folder, self.run.name):
            if artifact := read_artifact(folder):
                return artifact
            self._sleep_unless_stopped(0.2)
        return self.store.commit(folder, manifest)

    def _where_it_runs(self, stage: Stage) -> str:
        if stage.kind is StageKind.BEAM:
            return self.plan.beam.runner
        return "docker" if stage.trains and self.plan.compute.image else "process"

    def _run_job(self, job: Job, listen: Listener, trains: bool = False) -> Counts:
        self._sleep_unless_stopped(0)
        with start_worker(job, trains) as worker:
            self._workers.add(worker)
            try:
                self._sleep_unless_stopped(0)
                return stream_events(worker, listen)
            except TransientError:
                self._sleep_unless_stopped(0)
                raise
            finally:
                self._workers.discard(worker)

    def _sleep_unless_stopped(self, seconds: float) -> None:
        """Sleeps, and raises if the run has been stopped. With 0 seconds it only checks for that."""
        if self._stopped.wait(seconds):
            raise StageError("The stage was stopped. Run the same command to resume.")

    def close(self, outcome: str = "interrupted") -> None:
        """Stops all running jobs. Training writes a checkpoint first."""
        self._stopped.set()
        for_each(lambda worker: worker.stop(), list(self._workers))  # In parallel, since a job can be slow to stop.
        self.run.end(FINISHED if len(self.artifacts) == len(self.plan.stages) else outcome)


@contextmanager
def start_run(request: Request, listen: Listener, preflight: bool = True, command: str = "run") -> Iterator[Runner]:
    """Yields a runner for the request. Leaving the block, for whatever reason, stops its processes."""
    runner = with_retries(lambda: Runner(Plan(request), command), listen)
    outcome = "interrupted"
    try:
        if preflight:
            with_retries(lambda: runner.preflight(listen), listen)
        yield runner
        outcome = "partial"  # `close` records "finished" instead if every stage has an artifact.
    except KeyboardInterrupt:
        listen(_note("stopping; training writes a checkpoint first. Run the same command to resume."))
        raise
    except Exception:
        outcome = "failed"
        raise
    finally:
        runner.close(outcome)
        with suppress(Exception):  # If the store itself failed, the original error is the one to show.
            for stage, folder in runner.best_models():
                listen(_note(f"the best weights of {stage} so far are a usable model: --model {folder}"))


def _run_details(plan: Plan, command: str) -> dict[str, Any]:
    """Returns the fields of the run's record that describe its options."""
    request = plan.request
    return {
        "command_line": request.command_line(command),
        "given_name": request.name or "",
        "machines": machine_count(plan.settings),
        "preset": request.preset_name,
        "changed": request.changes(plan.settings),
        "data": redact(plan.sources.folder) if request.data and not plan.sources.is_sample else "",
        "sample": plan.sources.is_sample,
        "in_sweep": request.in_sweep,
        "stages": list(request.stages),
        "compute": request.compute_changes(plan.settings),
        "directory": os.getcwd(),
        "given_store": redact(request.store),
        "external": {name: _relative(artifact.url, plan.store.url) for name, artifact in plan.external.items()},
    }


def _relative(url: str, store: str) -> str:
    """Makes a path within the store relative, so that the store can be moved."""
    url, store = (os.path.realpath(path) if files.is_local(path) else path for path in (url, store))
    return redact(url.removeprefix(f"{store}/"))
