"""Asks NVIDIA's driver for its version, without importing torch."""

import ctypes


def driver_cuda_version() -> tuple[int, int] | None:
    """Returns the newest CUDA version that the driver supports, as (major, minor), or None if there is no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    if not version.value:
        return None
    major, remainder = divmod(version.value, 1000)  # The driver reports 1000 * major + 10 * minor.
    return major, remainder // 10
