"""Checks and submits jobs on Google Cloud Dataflow."""

import re
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from common import files
from common.errors import DryRun, InputError, StageError
from common.events import emit, note
from common.job import Job
from common.plurals import counted
from pipelines.beam.graph import JobGraph, RunningJob
from pipelines.settings import BeamSettings

REQUIRED = ("project", "region", "sdk_container_image")
POLL_SECONDS = 10


def check(job: Job, options: dict[str, Any]) -> None:
    """Checks that all required options are given, and that the store and all inputs are in Google Cloud Storage."""
    problems = [f"--{name} is missing" for name in REQUIRED if not options[name]]
    if not job.output.startswith("gs://"):
        problems.append(f"the store {job.output} is not a gs:// URL (--store)")
    urls = [*job.inputs.values(), *(file["url"] for raw_files in job.data.values() for file in raw_files)]
    if outside := next((url for url in urls if not url.startswith(("gs://", "gcs://"))), None):
        if files.is_local(outside):
            problems.append(f"workers cannot read the local path {outside}")
        else:
            problems.append(f"workers can read only gs:// URLs, not {outside}")
    for name in ("temp_location", "staging_location"):
        if options[name] and not options[name].startswith("gs://"):
            problems.append(f"--{name} is not a gs:// URL")
    if problems:
        raise InputError(
            f"Nothing was sent to Dataflow: {'; '.join(problems)}. "
            "Pass the required options, and put the data and the store in a Cloud Storage bucket."
        )


@contextmanager
def submitted(graph: JobGraph, job: Job, options: dict[str, Any]) -> Iterator[RunningJob]:
    """Submits the job. If the job is still running when the `with` block exits, it is cancelled."""
    name = f"storycloze-{re.sub('[^a-z]+', '-', graph.label.lower())}-{uuid.uuid4().hex[:8]}"
    defaults = [f"--job_name={name}", f"--temp_location={job.work}/dataflow", "--sdk_location=container"]
    try:
        pipeline = graph.pipeline(["--runner=DataflowRunner", *defaults, *job.section("beam", BeamSettings).options])
    except ValueError as error:
        raise InputError(f"Nothing was sent to Dataflow. {' '.join(str(error).split())}") from None
    if options["dry_run"]:
        pipeline.run()
        raise DryRun(f"dry run: the options are valid, and the graph has {counted(len(graph.items), 'work items')}")
    # Submit on a thread, so that an interrupt cannot lose the id of a job that Dataflow has already accepted.
    submission: Future[Any] = ThreadPoolExecutor(1).submit(pipeline.run)
    try:
        result = submission.result()
        link = f"https://console.cloud.google.com/dataflow/jobs/{options['region']}/{result.job_id()}?project={options['project']}"
        emit("note", message=f"Dataflow job: {link}", link=link)
        # Dataflow has already tried each item four times, so a failed job is not retried.
        yield RunningJob(lambda: _wait_for_success(result), POLL_SECONDS, StageError)
    finally:
        if not submission.exception() and not submission.result().is_in_terminal_state():
            submission.result().cancel()
            note("the Dataflow job was cancelled")


def _wait_for_success(result: Any) -> None:
    if (state := result.wait_until_finish()) != "DONE":
        raise StageError(f"Dataflow reports the job state {state}")
