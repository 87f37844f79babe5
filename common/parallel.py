"""Counts the cores, and makes concurrent requests: a remote store takes tens of milliseconds to answer each."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 64


def available_cores() -> int:
    """Returns the cores that this process may use, which under a scheduler are fewer than the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Not every Slurm cluster binds a job to its cores.
    return min(cores, int(os.environ.get("SLURM_CPUS_ON_NODE", cores)))


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], max_workers: int = MAX_WORKERS
) -> Iterator[Result]:
    """Maps in threads, in order. It runs at most `max_workers` items ahead, so memory stays flat."""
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
