"""Asks NVIDIA's driver for its version, without importing torch."""

import ctypes


def driver_cuda_version() -> tuple[int, int] | None:
    """Returns the newest CUDA that the driver can run, or None on a machine with no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None
