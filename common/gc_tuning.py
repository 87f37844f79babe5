"""Stops Python's garbage collector from repeatedly scanning the objects of large libraries, such as torch.

Those scans take up to 40% of the time of a short process.
"""

import atexit
import gc

# The number of collections of young objects between two full collections. Python's default is 10.
FULL_COLLECTION_INTERVAL = 1000


def reduce_full_collections() -> None:
    """Makes full collections rare, and skips the ones at exit. Short-lived cycles are collected as often as before.

    Call this only in storycloze's own processes, and never from the Python API.
    """
    first, second, _ = gc.get_threshold()
    gc.set_threshold(first, second, FULL_COLLECTION_INTERVAL)
    atexit.register(gc.freeze)


def keep_collection_at_exit() -> None:
    """Restores the collections at exit. A user's code needs them, since they flush the files that it left open."""
    atexit.unregister(gc.freeze)
