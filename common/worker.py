"""Runs one stage: `python -m common.worker JOB.json`, alike in a subprocess, under torchrun and in Docker."""

import importlib
import sys
import traceback

from common import files
from common.errors import InputError, StageError, is_passing
from common.job import Job, emit


def main(job_url: str) -> int:
    try:
        job = Job(**files.read_json(job_url))
        module, _, name = job.function.rpartition(".")
        counts = getattr(importlib.import_module(module), name)(job)
    except InputError as error:
        emit("error", kind="input", message=str(error))
        return 2
    except Exception as error:
        expected = is_passing(error) or isinstance(error, StageError | OSError)
        message = str(error) if expected else traceback.format_exc()
        emit("error", kind="passing" if is_passing(error) else "stage", message=message)
        return 1
    if counts is not None:  # Of several training processes, only the first answers.
        emit("done", counts=counts)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
