"""The `dataflow` and `docker` deployments, on a real Prefect server and worker."""

import pytest

from tests.helpers import ENDLESS, TINY, wait_for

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


def test_cancelling_stops_the_container_after_a_checkpoint_and_a_retry_resumes(served, engine, store):
    parameters = {"deployment": "docker", "store": str(store), "set": [*TINY, *ENDLESS, "compute.device=cpu"]}
    run = served.start("first", **parameters)
    wait_for(lambda: list(store.glob("pretrain/*/logs/curves.json"))[1:])
    served.cancel(run)
    wait_for(lambda: engine.containers[-1].get("removed"), 60)
    (checkpoint,) = store.glob("pretrain/*/work/checkpoints/*.safetensors")

    run = served.start("second", **parameters)
    logs = {"logs": {"flow_run_id": {"any_": [served.find("flow_runs", **run)[0]["id"]]}}}
    resuming = f"pretrain: resuming from the checkpoint of step {int(checkpoint.name.split('-')[1])}"
    wait_for(lambda: resuming in [line["message"] for line in served.find("logs", **logs)])
    served.cancel(run)
    wait_for(lambda: engine.containers[-1].get("removed"), 60)
