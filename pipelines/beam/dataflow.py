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
from pipelines.beam.graph import JobGraph, RunningJob
from pipelines.settings import BeamSettings

REQUIRED = ("project", "region", "sdk_container_image")
POLL_SECONDS = 10


def check(job: Job, options: dict[str, Any]) -> None:
    problems = [f"--{name} is missing" for name in REQUIRED if not options[name]]
    if not job.output.startswith("gs://"):
        problems.append(f"the store {job.output} is not a gs:// URL (--store)")
    urls = [*job.inputs.values(), *(file["url"] for found in job.data.values() for file in found)]
    if outside := next((url for url in urls if not url.startswith(("gs://", "gcs://"))), None):
        place = "the local path" if files.is_local(outside) else "anything but gs://, such as"
        problems.append(f"workers cannot see {place} {outside}")
    for name in ("temp_location", "staging_location"):
        if options[name] and not options[name].startswith("gs://"):
            problems.append(f"--{name} is not a gs:// URL")
    if problems:
        raise InputError(
            f"Nothing was sent to Dataflow: {'; '.join(problems)}. Give the options, and put the files in a bucket."
        )


@contextmanager
def submitted(graph: JobGraph, job: Job, given: dict[str, Any]) -> Iterator[RunningJob]:
    """Submits the job. Leaving the block cancels it if it still runs."""
    name = f"storycloze-{re.sub('[^a-z]+', '-', graph.label.lower())}-{uuid.uuid4().hex[:8]}"
    defaults = [f"--job_name={name}", f"--temp_location={job.work}/dataflow", "--sdk_location=container"]
    try:
        pipeline = graph.pipeline(["--runner=DataflowRunner", *defaults, *job.section("beam", BeamSettings).options])
    except ValueError as error:
        raise InputError(f"Nothing was sent to Dataflow. {' '.join(str(error).split())}") from None
    if given["dry_run"]:
        pipeline.run()
        raise DryRun(f"dry run: the options are valid, and the graph has {len(graph.items):,} work items")
    # On a thread, so that an interrupt cannot lose the id of a job that the service has accepted.
    submission: Future[Any] = ThreadPoolExecutor(1).submit(pipeline.run)
    try:
        result = submission.result()
        link = f"https://console.cloud.google.com/dataflow/jobs/{given['region']}/{result.job_id()}?project={given['project']}"
        emit("note", message=f"Dataflow job: {link}", link=link)
        # The service has tried each item four times already, so a failed job is not sent again.
        yield RunningJob(lambda: _finish(result), POLL_SECONDS, StageError)
    finally:
        if not submission.exception() and not submission.result().is_in_terminal_state():
            submission.result().cancel()
            note("the Dataflow job was cancelled")


def _finish(result: Any) -> None:
    if (state := result.wait_until_finish()) != "DONE":
        raise StageError(f"its state is {state}")
