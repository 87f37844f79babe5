"""Runs one stage. `python -m common.worker JOB.json` is what a subprocess, torchrun or Docker runs."""

import os
import signal
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import NoReturn

from common import files
from common.errors import InputError, serialize_error
from common.events import emit, open_channel
from common.job import Counts, Job
from common.stopping import interrupt_on_stop
from common.versions import require_same_versions


def call(job: Job) -> Counts:
    return resolve_name(job.function)(job, **job.arguments) or {}


def call_subjobs(job: Job) -> None:
    for subjob in job.subjobs:
        call(subjob)


def main(job_url: str) -> NoReturn:
    status = 0
    # Raising an exception on a stop signal lets a stage cancel any remote work that it started.
    interrupt_on_stop()
    open_channel(job_url)
    try:
        fields = files.read_json(job_url)
        require_same_versions(fields["versions"])
        emit("done", counts=call(Job.from_json(fields)))
    except KeyboardInterrupt:
        status = 128 + signal.SIGTERM
    except Exception as error:
        emit("error", **serialize_error(error))
        status = 2 if isinstance(error, InputError) else 1
    with suppress(OSError, ValueError):  # Flushing fails if the process that started this one has exited.
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # Exit without waiting for threads, because a failed Beam job leaves some running.


if __name__ == "__main__":
    main(sys.argv[1])
