import pytest
from distributed import LocalCluster

from common.errors import InputError
from flows.server.local import available_port
from tests.helpers import artifact, build, contents


def test_a_cluster_started_on_loopback_gives_the_same_bytes(built, tmp_path):
    build(tmp_path, "pairs", runner="DaskRunner")
    assert contents(tmp_path, "pairs") == contents(built, "pairs")
    assert artifact(tmp_path, "pairs").manifest.runner == "DaskRunner"


def test_a_given_scheduler_spreads_the_work_over_its_processes(tmp_path):
    slices = ["segment.slice_megabytes=0.001"]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = [f"--dask_client_address={cluster.scheduler_address}"]
        build(tmp_path / "dask", "segment-wikipedia", set=slices, runner="DaskRunner", beam_options=options)
        assert all(cluster.get_client().run(lambda dask_worker: dask_worker.state.executed_count).values())
    build(tmp_path / "local", "segment-wikipedia", set=slices)
    assert contents(tmp_path / "dask", "segment-wikipedia", set=slices) == contents(
        tmp_path / "local", "segment-wikipedia", set=slices
    )


def test_a_scheduler_that_does_not_answer_is_named_before_any_work(tmp_path):
    options = [f"--dask_client_address=tcp://127.0.0.1:{available_port()}", "--dask_connection_timeout=1"]
    with pytest.raises(InputError, match="Cannot connect to a Dask scheduler at tcp://127"):
        build(tmp_path, "segment-books", runner="DaskRunner", beam_options=options)


def test_workers_without_this_code_are_named_before_any_work(tmp_path):
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        cluster.get_client().run(exec, "import sys; sys.modules['pipelines'] = None", {})
        options = [f"--dask_client_address={cluster.scheduler_address}"]
        with pytest.raises(InputError, match=r"cannot run storycloze.*make worker-image"):
            build(tmp_path, "segment-books", runner="DaskRunner", beam_options=options)
