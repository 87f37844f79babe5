"""A stand-in for Dataflow's REST API. It really runs the pipeline that was staged for it."""

import threading
from urllib.parse import urlparse

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from common import files
from tests.servers import Handler


def execute(job):
    staged = files.read_bytes(job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"])
    pipeline = beam_runner_api_pb2.Pipeline.FromString(staged)
    job["transforms"] = [transform.unique_name for transform in pipeline.components.transforms.values()]
    for environment in pipeline.components.environments.values():
        environment.Clear()
        environment.urn = python_urns.EMBEDDED_PYTHON
    try:
        result = FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([]))
        job["counters"] = {found.key.metric.name: found.result for found in result.metrics().query()["counters"]}
    finally:
        job["currentState"] = "JOB_STATE_DONE" if "counters" in job else "JOB_STATE_FAILED"


class DataflowStub(Handler):
    """The server has `jobs`, and `idle`, which keeps a job running without end."""

    def do_POST(self):
        job = {**self.body(), "id": str(len(self.server.jobs)), "currentState": "JOB_STATE_RUNNING"}
        self.server.jobs.append(job)
        if not self.server.idle:
            threading.Thread(target=execute, args=[job], daemon=True).start()
        self.describe(job)

    def do_GET(self):
        if urlparse(self.path).path.endswith("/messages"):
            self.answer({})
        else:
            self.describe(self.job())

    def do_PUT(self):
        if self.body()["requestedState"] in (5, "JOB_STATE_CANCELLED"):
            self.job()["currentState"] = "JOB_STATE_CANCELLED"
        self.describe(self.job())

    def job(self):
        return self.server.jobs[int(urlparse(self.path).path.rpartition("/")[2])]

    def describe(self, job):
        self.answer({name: job[name] for name in ("id", "name", "currentState", "clientRequestId")})
