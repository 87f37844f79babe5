"""Keeps a GPU's float32 scores equal to a CPU's when scoring runs in a user's process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_tf32() -> Iterator[None]:
    """Disables TF32 in cuDNN within the block, to match `configure_stage_process`. Restores the setting afterwards."""
    # Do not import torch, which is slow. A system that has not imported it cannot be using cuDNN.
    torch = sys.modules.get("torch")
    operations = [torch.backends.cudnn.conv, torch.backends.cudnn.rnn] if torch and torch.cuda.is_initialized() else []
    previous = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operation, precision in zip(operations, previous, strict=True):
            operation.fp32_precision = precision
