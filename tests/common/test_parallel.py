import os
import threading

import pytest

from common.parallel import available_cores, for_each, thread_map


def test_items_are_worked_on_together_and_come_back_in_order():
    together = threading.Barrier(4, timeout=60)
    assert list(thread_map(lambda number: (together.wait(), number)[1], range(12), max_workers=4)) == list(range(12))


def test_it_works_only_so_far_ahead():
    items = iter(range(100))
    next(thread_map(str, items, max_workers=4))
    assert next(items) == 4


def test_a_failure_is_raised():
    with pytest.raises(ValueError, match="one"):
        for_each(int, ["1", "one"])


@pytest.mark.parametrize(("bound_to", "slurm", "cores"), [(8, None, 8), (128, "8", 8), (4, "8", 4)])
def test_a_job_counts_its_own_cores_and_not_the_nodes(monkeypatch, bound_to, slurm, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(bound_to)), raising=False)
    monkeypatch.setattr(os, "environ", {"SLURM_CPUS_ON_NODE": slurm} if slurm else {})
    assert available_cores() == cores
