"""Checks that the processes of a distributed run agree, and turns a lost process into a retryable error."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from torch import distributed

from common import files
from common.errors import InputError, TransientError
from model.hardware import Hardware


def require_shared_folder(hardware: Hardware, work: str) -> None:
    """Checks that all ranks share one folder. Only rank 0 writes, so a rank's separate folder would stay empty."""
    if hardware.world_size == 1:
        return
    # Rank 0 writes a file with a random name, and every rank checks that it can see the file.
    token = secrets.randbits(48)
    if hardware.is_main:
        files.write_bytes(f"{work}/meetings/{token}", b"")
    rank_0_token = hardware.all_gather(token)[0]
    if not all(hardware.all_gather(files.exists(f"{work}/meetings/{rank_0_token}"))):
        raise InputError(
            "The machines are not training in the same folder. Use the same command, code and libraries on every "
            "machine, and a --store that all of them can access."
        )


def require_same_step(hardware: Hardware, step: int) -> None:
    steps = hardware.all_gather(step)
    if len(set(steps)) > 1:
        raise TransientError(f"The training processes found different checkpoints, at steps {steps}.")


@contextmanager
def retry_if_rank_lost() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Recognise Gloo's errors by their text: they are plain RuntimeErrors that name Gloo's source files.
        if isinstance(error, distributed.DistError) or "gloo" in str(error).lower():
            raise TransientError(
                f"Lost the connection to another training process ({str(error).splitlines()[0]})"
            ) from None
        raise
