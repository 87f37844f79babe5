"""The `docker` deployment, on a real Prefect server, worker and engine."""

import pytest

from tests.docker.helpers import CPU, containers_of, wait_until_stopped
from tests.helpers import ENDLESS, TINY, artifact, checkpoints_in, contents, wait_for, wait_for_training
from tests.servers import storycloze_serve

pytestmark = pytest.mark.xdist_group("deployment")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with storycloze_serve(tmp_path_factory.mktemp("served")) as prefect:
        yield prefect


def test_it_gives_the_same_weights_as_a_local_run(served, built, tmp_path):
    served.start("whole", "--watch", deployment="docker", store=str(tmp_path), set=[*TINY, CPU])
    assert contents(tmp_path, "evaluate") == contents(built, "evaluate")
    assert {artifact(tmp_path, stage).manifest.runner for stage in ("pretrain", "finetune")} == {"docker"}


def test_cancelling_stops_the_container_after_a_checkpoint(served, engine, store):
    run = served.start("cancelled", deployment="docker", store=str(store), set=[*TINY, *ENDLESS, CPU])
    wait_for_training(store)
    served.cancel(run)
    wait_until_stopped(engine, store)
    assert len(checkpoints_in(store)) == 1
    wait_for(lambda: not containers_of(engine, store, all=True), 60)
