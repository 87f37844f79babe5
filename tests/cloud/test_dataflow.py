import pytest

from common.errors import InputError
from common.job import Job
from pipelines.beam import dataflow as dataflow_jobs
from tests.helpers import artifact, build, contents, pending

RUNNER = {"runner": "DataflowRunner"}


def test_missing_options_and_local_paths_are_refused_together(tmp_path):
    with pytest.raises(
        InputError, match=r"--project is missing.*--region.*not a gs:// URL.*cannot read the local path"
    ):
        build(tmp_path, "segment-books", **RUNNER)


@pytest.mark.parametrize("url", ["hf://datasets/a/b.txt", "https://example.org/b.txt", "s3://bucket/b.txt"])
def test_an_input_that_workers_cannot_read_is_refused(url):
    job = Job("", "gs://bucket/store", data={"books": [{"url": "gs://bucket/a.txt"}, {"url": url}]})
    options = dict.fromkeys(dataflow_jobs.REQUIRED, "given") | {"temp_location": None, "staging_location": None}
    with pytest.raises(InputError, match=f"can read only gs:// URLs, not {url}"):
        dataflow_jobs.check(job, options)


def test_an_option_that_nobody_knows_is_refused(tmp_path):
    with pytest.raises(InputError, match="--regoin"):
        build(tmp_path, "segment-books", beam_options=["--regoin=us-east1"])


def test_a_dry_run_validates_and_stores_nothing(dataflow):
    data, events = dataflow.request["data"], []
    options = [*dataflow.options, "--dry_run=True"]
    assert build(dataflow.store, "segment-books", data=data, beam_options=options, events=events, **RUNNER) == []
    assert "the options are valid" in events[-1]["message"]
    assert "segment-books" in pending(dataflow.store, data=data)
    with pytest.raises(InputError, match=r"Nothing was sent.*job_name"):
        build(dataflow.store, "segment-books", data=data, beam_options=[*options, "--job_name=Not Valid"], **RUNNER)


def test_submitted_jobs_give_the_same_bytes(dataflow, built):
    build(dataflow.store, "pairs", **dataflow.request, **RUNNER)
    assert contents(dataflow.store, "pairs", data=dataflow.request["data"]) == contents(built, "pairs")
    assert [job["currentState"] for job in dataflow.jobs] == ["JOB_STATE_DONE"] * 4
    job = dataflow.jobs[0]
    (pool,) = job["environment"]["workerPools"]
    assert [image["containerImage"] for image in pool["sdkHarnessContainerImages"]] == ["registry/worker"]
    assert {"Spread over workers", "Read, clean and split wikipedia"} <= set(job["transforms"])
    assert (
        job["counters"]["kept/sentences"] == artifact(built, "segment-wikipedia").manifest.counts["kept"]["sentences"]
    )
