"""Stops Python's garbage collector from scanning the objects of large libraries, such as torch, while they load.

Those scans, and the ones at exit, take up to 40% of the time of a short process.
"""

import atexit
import gc
import time

# Full collections are postponed until the process has used this much CPU time. A longer pause would let garbage grow.
START_UP_SECONDS = 5
_DEFAULT_THRESHOLDS = gc.get_threshold()
_NEVER = 2**31 - 1


def postpone_full_collections() -> None:
    """Skips full collections during start-up and at exit. Short-lived cycles are collected as usual.

    Call this only in storycloze's own processes, and never from the Python API.
    """
    gc.set_threshold(*_DEFAULT_THRESHOLDS[:2], _NEVER)
    if _resume_after_start_up not in gc.callbacks:  # A forked process inherits the callback.
        gc.callbacks.append(_resume_after_start_up)
    atexit.register(gc.freeze)


def _resume_after_start_up(phase: str, info: dict[str, int]) -> None:
    if time.process_time() > START_UP_SECONDS:
        gc.set_threshold(*_DEFAULT_THRESHOLDS)
        gc.callbacks.remove(_resume_after_start_up)


def keep_collection_at_exit() -> None:
    """Restores the collections at exit. A user's code needs them, since they flush the files that it left open."""
    atexit.unregister(gc.freeze)
