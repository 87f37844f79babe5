"""Counts the available cores, and runs requests in threads.

Threads help because a remote store takes tens of milliseconds to answer each request.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 64


def available_cores() -> int:
    """Returns the number of cores that this process may use. A scheduler may allow fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Also apply Slurm's limit, because not every Slurm cluster sets a job's CPU affinity.
    return min(cores, int(os.environ.get("SLURM_CPUS_ON_NODE", cores)))


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], max_workers: int = MAX_WORKERS
) -> Iterator[Result]:
    """Like `map`, but in threads. At most `max_workers` items are in flight, so memory use is bounded."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(max_workers) as threads:
        for item in items:
            pending.append(threads.submit(work, item))
            if len(pending) == max_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def for_each(work: Callable[[Item], object], items: Iterable[Item], max_workers: int = MAX_WORKERS) -> None:
    for _ in thread_map(work, items, max_workers):
        pass
