"""Explains hardware failures, such as a missing GPU or a lack of memory, with a hint for each."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from common.errors import InputError
from common.nvidia import driver_cuda_version

# By CUDA's major version.
MIN_DRIVERS = {12: 525, 13: 580}
_OTHER_BUILD = "(for the image, `make train-image TORCH_INDEX=URL`; docs/gpu.md lists the builds)"
# By a part of the error's text.
_HINTS = {
    "C compiler": "Triton needs a C compiler. Install gcc, name one in CC, or set TORCH_DISABLE_NATIVE_JIT=1.",
    "Python.h": "Triton needs Python's headers. Install python3-dev, or set TORCH_DISABLE_NATIVE_JIT=1.",
    "no kernel image": f"This build of torch has no code for this GPU. Install one that has {_OTHER_BUILD}.",
    "driver": f"Upgrade the NVIDIA driver, or install a torch for an older CUDA {_OTHER_BUILD}.",
    "cudnn": "Take other copies of cuDNN off LD_LIBRARY_PATH, so that torch loads its own.",
    "nccl": "NCCL_DEBUG=INFO shows why the GPUs cannot talk. compute.processes=1 does without.",
}
# A CPU's allocators raise plain RuntimeErrors. The last is oneDNN's.
_OUT_OF_MEMORY = ("out of memory", "allocate memory", "bad_alloc", "ALLOC_FAILED", "could not create a primitive")


def why_no_gpu() -> str:
    if not torch.version.cuda:
        return f"This torch ({torch.__version__}) is a CPU build. Install a CUDA build"
    if not (driver := driver_cuda_version()):
        return "No NVIDIA driver is loaded. Install one, or run on a machine with a GPU"
    needed = int(torch.version.cuda.partition(".")[0])
    if driver[0] < needed:
        least = f"driver {MIN_DRIVERS[needed]} or later" if needed in MIN_DRIVERS else "a newer driver"
        return (
            f"This torch is built for CUDA {torch.version.cuda}, which needs {least}, but the driver stops at "
            f"CUDA {driver[0]}.{driver[1]}. Upgrade the driver, or install a torch for CUDA {driver[0]} {_OTHER_BUILD}"
        )
    return "The driver shows this process no GPU. Check nvidia-smi, CUDA_VISIBLE_DEVICES and that the job asks for one"


def hint_for(error: Exception) -> str:
    """Returns advice for a training step that failed with this error."""
    known = (hint for text, hint in _HINTS.items() if text.lower() in str(error).lower())
    return next(known, "Try precision=float32 in that stage's settings, or compute.device=cpu.")


def is_out_of_memory(error: BaseException) -> bool:
    if "primitive descriptor" in str(error):  # That is oneDNN's word for a type that it does not support.
        return False
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return any(symptom in str(error) for symptom in _OUT_OF_MEMORY)


@contextmanager
def explain_out_of_memory(when: str = "outside a training step", hint: str = "") -> Iterator[None]:
    """Turns an out-of-memory error into an InputError that ends with the hint."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        hint = hint or "More accumulation cannot help. Free the device of other work, or train a smaller network."
        raise InputError(f"Training ran out of memory {when}. {hint}") from None
