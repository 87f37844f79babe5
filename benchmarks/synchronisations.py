"""Counts the times that the host has to wait for the device."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# Operations that copy a value to the host, or whose output size depends on their input's values.
WAITING_OPERATIONS = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
# On a CPU these methods dispatch no operation, so they are counted separately.
WAITING_METHODS = {"tolist", "numpy", "cpu"}


def count_synchronisations(work: Callable[[], object], device: torch.device) -> int:
    """Returns the count that CUDA reports or, on a CPU, the number of calls that would wait on a GPU."""
    if device.type != "cuda":
        with _WaitingOperationCounter() as operations, _WaitingMethodCounter() as methods:
            work()
        return operations.count + methods.count
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


class _WaitingOperationCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        indices = args[1] if name in ("index", "index_put", "index_put_") else []
        has_boolean_index = any(index is not None and index.dtype == torch.bool for index in indices)
        if name in WAITING_OPERATIONS or has_boolean_index:
            self.count += 1
        return operation(*args, **(kwargs or {}))


class _WaitingMethodCounter(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        copies_to_device = function in (torch.tensor, torch.as_tensor) and "device" in (kwargs or {})
        if copies_to_device or getattr(function, "__name__", "") in WAITING_METHODS:
            self.count += 1
        return function(*args, **(kwargs or {}))
