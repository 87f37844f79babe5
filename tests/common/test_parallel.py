import threading

import pytest

from common.parallel import for_each, thread_map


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
