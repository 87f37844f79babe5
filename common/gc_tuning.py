"""Stops Python's garbage collector from scanning the objects of large libraries, such as torch, while they load.

Those scans, and the ones at exit, take up to 40% of the time of a short process.
"""

import atexit
import gc
import threading

# Full collections are postponed only for this long, because a longer pause would let garbage accumulate.
START_UP_SECONDS = 5
_DEFAULT_THRESHOLDS = gc.get_threshold()
_NEVER = 2**31 - 1


def disable_full_collections() -> None:
    """Stops full collections. Short-lived cycles are collected as usual."""
    gc.set_threshold(*_DEFAULT_THRESHOLDS[:2], _NEVER)


def postpone_full_collections() -> None:
    """Skips full collections during start-up and at exit. The Python API must not call this in a user's process."""
    disable_full_collections()
    # Use a timer and not `gc.callbacks`, because a Ctrl-C that is raised within such a callback is lost.
    resume = threading.Timer(START_UP_SECONDS, gc.set_threshold, _DEFAULT_THRESHOLDS)
    resume.daemon = True
    resume.start()
    atexit.register(gc.freeze)


def keep_collection_at_exit() -> None:
    """Restores the collections at exit. A user's code needs them, since they flush the files that it left open."""
    atexit.unregister(gc.freeze)
