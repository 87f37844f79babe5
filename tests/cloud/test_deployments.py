"""The `dataflow` deployment, on a real Prefect server and worker."""

import pytest

from tests.helpers import wait_for

pytestmark = pytest.mark.xdist_group("deployments")


def test_a_dataflow_jobs_link_and_counters_show_in_the_run(served, dataflow):
    parameters = {"stages": "segment-books", "store": dataflow.store, **dataflow.request}
    run = served.start("linked", "--watch", deployment="dataflow", **parameters)
    shown = " ".join(str(artifact["data"]) for artifact in served.find("artifacts", **run))
    assert "console.cloud.google.com/dataflow/jobs/us-east1/0?project=my-project" in shown
    assert f'"sentences": {dataflow.jobs[0]["counters"]["kept/sentences"]}' in shown


def test_cancelling_the_flow_cancels_the_job(served, dataflow):
    dataflow.idle = True
    run = served.start("idle", deployment="dataflow", stages="segment-books", store=dataflow.store, **dataflow.request)
    (job,) = wait_for(lambda: dataflow.jobs)
    served.cancel(run)
    assert wait_for(lambda: job["currentState"] == "JOB_STATE_CANCELLED", 60)
