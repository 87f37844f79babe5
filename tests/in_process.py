"""Runs stages in the test's own process, since each would take seconds to start."""

import json
from contextlib import contextmanager, nullcontext
from dataclasses import asdict

import pytest

from common.errors import serialize_error
from common.job import Job
from common.worker import call
from flows.engine import runner


class InProcess:
    def __init__(self, job, around):
        self.job, self.around = Job.from_json(json.loads(json.dumps(asdict(job)))), around

    def events(self):
        try:
            with self.around(self.job):
                counts = call(self.job)
            yield json.loads(json.dumps({"event": "done", "counts": counts}))
        except Exception as error:
            yield {"event": "error", **serialize_error(error)}

    def wait(self):
        return 0


@contextmanager
def stages_in_process(around=nullcontext):
    """Each stage runs within `around(job)`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "start_worker", lambda job, trains: nullcontext(InProcess(job, around)))
        patch.setattr(runner, "preload_libraries", lambda stages: None)
        patch.setattr(runner, "RETRY_SECONDS", (0, 0, 0, 0))
        yield


def stopping_after(function):
    """For `around`: the run is interrupted when that stage has done its work, before it is committed."""

    @contextmanager
    def around(job):
        yield
        if job.function.endswith(f".{function}"):
            raise KeyboardInterrupt

    return around
