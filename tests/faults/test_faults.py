"""The quick part of the fault suite."""

import pytest

from common.errors import InputError, StageError
from flows.engine.runner import with_retries
from tests.faults.suite import SETTINGS, trial
from tests.faults.upkeep import Upkeep
from tests.helpers import build

pytestmark = [pytest.mark.xdist_group("faults"), pytest.mark.slow]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    store = tmp_path_factory.mktemp("reference")
    build(store, "segment-books", "stories", set=SETTINGS)
    return store


def test_an_interrupted_beam_stage_keeps_its_finished_shards(reference):
    assert "keeping 2 of 3 work items" in trial(reference, "segment-books", "kill", 5, match=".parquet")


def test_a_beam_worker_that_dies_is_retried(reference):
    printed = trial(reference, "segment-books", "worker", 3, match=".parquet")
    assert "trying again" in printed
    assert "keeping 1 of 3" in printed


@pytest.mark.parametrize(
    ("kind", "at"), [("kill", 1), ("kill", 5), ("kill", 9), ("error", 1), ("error", 4), ("full", 3), ("worker", 2)]
)
def test_faults_in_a_quick_stage(reference, kind, at):
    assert "finished" in trial(reference, "stories", kind, at, match="/stories/")


@pytest.mark.parametrize("subject", ["adopt a checkpoint", "gc"])
def test_upkeep_that_is_killed_near_its_end_loses_nothing_and_can_finish(subject, tmp_path):
    upkeep = Upkeep(subject, tmp_path)
    upkeep.trial("kill", upkeep.uses.count("k") - 6)


def test_passing_errors_are_retried_with_growing_pauses_and_bad_input_is_not():
    def fail(error):
        raise error

    pauses = []
    with pytest.raises(InputError):
        with_retries(lambda: fail(InputError()), print, pauses.append)
    with pytest.raises(StageError, match="Gave up after 5 tries: reset"):
        with_retries(lambda: fail(ConnectionError("reset")), print, pauses.append)
    assert pauses == [1, 3, 9, 27]
