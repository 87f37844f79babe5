"""The deployment on a cluster whose hosts share no disk, and the failures that it must survive."""

import random
import shutil
import subprocess
import time
import uuid

import fsspec
import pytest
from distributed import Client

from tests.docker.cluster import LOGIN, running_cluster
from tests.docker.helpers import outputs
from tests.helpers import BIN, REAL, ROOT, TINY, build, invented_sentences, needs_real_data, storycloze, wait_for
from tests.servers import Prefect

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.slow]
DISK = fsspec.filesystem("file")
# Small work items, so that a failure meets a job that is under way.
SETTINGS = ["segment.slice_megabytes=0.05"]
OUTAGE_SECONDS = 60
# The filter's file and its block list exist only on this machine.
FILTER = "def keep(text, path):\n    return text[4:6] not in open(path).read().split()\n"


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def prefect(cluster, tmp_path_factory):
    """The cluster's server, with the deployments and a worker on this machine."""
    folder = tmp_path_factory.mktemp("launcher")
    server = Prefect(folder, f"http://127.0.0.1:{cluster.environment['PREFECT_PORT']}/api", LOGIN)
    server.environment |= {"AWS_ENDPOINT_URL": cluster.environment["AWS_ENDPOINT_URL"]}
    command = [BIN / "prefect", "worker", "start", "--pool", "storycloze", "--type", "process"]
    environment = server.environment | {"PREFECT_WORKER_QUERY_SECONDS": "2"}
    with (
        (folder / "worker.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as worker,
    ):
        try:
            wait_for(lambda: [pool for pool in server.find("work_pools") if pool["status"] == "READY"])
            shutil.copy(ROOT / "prefect.yaml", folder)
            server.prefect("--no-prompt", "deploy", "--all")
            yield server
        finally:
            worker.terminate()


class Run:
    """A run of the deployment `local` on the cluster, into a store of its own."""

    def __init__(self, cluster, prefect, data, stage, settings):
        name = uuid.uuid4().hex[:8]
        self.cluster, self.prefect, self.store = cluster, prefect, f"storycloze/{name}"
        dask = {"runner": "DaskRunner", "beam_options": f"--dask_client_address={cluster.scheduler}"}
        self.filter = prefect.start(name, stages=stage, data=data, store=f"s3://{self.store}", set=settings, **dask)

    def wait_until_under_way(self):
        wait_for(lambda: self.cluster.s3.glob(f"{self.store}/segment-books/*/work/*/done/*"))
        assert "segment-books" not in outputs(self.cluster.s3, self.store)

    def outputs(self):
        """Waits for the flow run to end, which must be in success."""
        state = wait_for(self._final_state, 600)
        assert state["type"] == "COMPLETED", state["message"]
        return outputs(self.cluster.s3, self.store)

    def _final_state(self):
        time.sleep(1)
        (run,) = self.prefect.find("flow_runs", **self.filter)
        return run["state"] if run["end_time"] else None


def upload(cluster, folder):
    url = f"s3://storycloze/data-{uuid.uuid4().hex[:8]}"
    cluster.s3.put(str(folder), url, recursive=True)
    return url


@pytest.fixture(scope="module")
def books(cluster, tmp_path_factory):
    """The URL of a data folder with generated books, the outputs of a filtered local run, and that run's settings."""
    folder, generator = tmp_path_factory.mktemp("books"), random.Random(0)
    (folder / "data/books").mkdir(parents=True)
    for number in range(100):
        (folder / f"data/books/{number}.txt").write_text(" ".join(invented_sentences(generator, 800)))
    (folder / "blocked.py").write_text(FILTER)
    (folder / "blocked.txt").write_text("bb dd")
    settings = [
        *SETTINGS,
        f"filters.blocked.function={folder}/blocked.py:keep",
        f"filters.blocked.options.path={folder}/blocked.txt",
    ]
    build(folder / "store", "pairs", data=folder / "data", set=settings)
    return upload(cluster, folder / "data"), outputs(DISK, folder / "store"), settings


@pytest.fixture
def run_on_books(cluster, prefect, books):
    run = Run(cluster, prefect, books[0], "pairs", [*TINY, *books[2]])
    run.wait_until_under_way()
    return run


@needs_real_data
def test_the_real_data_gives_the_same_bytes_as_a_local_run(cluster, prefect, tmp_path):
    run = Run(cluster, prefect, upload(cluster, REAL / "real"), "finetune", TINY)
    build(tmp_path, "finetune", data=REAL / "real")
    assert run.outputs() == outputs(DISK, tmp_path)
    with Client(cluster.scheduler) as client:
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert [count > 0 for count in executed.values()] == [True, True]


def test_nothing_is_lost_when_a_worker_is_killed(cluster, engine, run_on_books, books):
    worker = engine.containers.get(f"{cluster.project}-worker-1")
    worker.kill()
    try:
        assert run_on_books.outputs() == books[1]
    finally:
        worker.start()


def test_nothing_is_lost_when_the_store_is_cut_off_for_a_minute(cluster, engine, run_on_books, books):
    network, store = engine.networks.get(cluster.network), f"{cluster.project}-store-1"
    network.disconnect(store)
    time.sleep(OUTAGE_SECONDS)
    network.connect(store, aliases=["store"])
    assert run_on_books.outputs() == books[1]


def test_nothing_is_lost_when_the_prefect_server_restarts(cluster, prefect, run_on_books, books):
    cluster.compose("restart", "--timeout=0", "server")
    cluster.compose("up", "--detach", "--wait", "--no-recreate", "server")
    assert run_on_books.outputs() == books[1]


@pytest.mark.parametrize(("data_is_local", "store_is_local"), [(True, False), (False, True), (True, True)])
def test_what_the_workers_cannot_reach_is_named_before_any_work(
    cluster, books, tmp_path, data_is_local, store_is_local
):
    data = "builtin:sample" if data_is_local else books[0]
    store = tmp_path if store_is_local else f"s3://storycloze/{tmp_path.name}"
    options = ["--untracked", "--data", data, "--store", store, "--runner=DaskRunner"]
    address = f"--dask_client_address={cluster.scheduler}"
    printed = storycloze("run", "segment-books", *options, address, env=cluster.environment, status=2).stderr
    assert ("cannot read the data" in printed) == data_is_local
    assert (f"cannot read the store {store}" in printed) == store_is_local
    assert "running" not in printed


def test_only_one_of_two_runs_gets_a_claim(cluster):
    """This server's answer to the second run differs from Amazon's."""
    script = "from flows.store.store import _create; print([_create('s3://storycloze/claim', run) for run in 'ab'])"
    assert subprocess.check_output([BIN / "python", "-c", script], env=cluster.environment) == b"[True, False]\n"
