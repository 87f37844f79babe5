"""Explains hardware failures, such as a missing GPU or a lack of memory, with a hint for each."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from common.errors import InputError
from common.nvidia import driver_cuda_version

# The minimum NVIDIA driver version for each major version of CUDA.
MIN_DRIVERS = {12: 525, 13: 580}
_DOCKER_BUILD_HINT = "(for the Docker image, run `make train-image TORCH_INDEX=URL`; docs/gpu.md lists the builds)"
# Each hint applies to errors whose message contains its key.
_HINTS = {
    "C compiler": "Triton needs a C compiler. Install gcc, set CC to a compiler, or set TORCH_DISABLE_NATIVE_JIT=1.",
    "Python.h": "Triton needs Python's headers. Install python3-dev, or set TORCH_DISABLE_NATIVE_JIT=1.",
    "no kernel image": f"This build of torch does not support this GPU. Install one that does {_DOCKER_BUILD_HINT}.",
    "driver": f"Upgrade the NVIDIA driver, or install torch for an older CUDA version {_DOCKER_BUILD_HINT}.",
    "cudnn": "Remove other copies of cuDNN from LD_LIBRARY_PATH, so that torch loads its own copy.",
    "nccl": "Set NCCL_DEBUG=INFO to see why the GPUs cannot communicate, or set compute.processes=1 to use one GPU.",
}
# Out-of-memory errors are recognised by these substrings, because CPU allocators raise a plain RuntimeError. The last
# substring comes from oneDNN.
_OUT_OF_MEMORY_MESSAGES = (
    "out of memory",
    "allocate memory",
    "bad_alloc",
    "ALLOC_FAILED",
    "could not create a primitive",
)


def why_no_gpu() -> str:
    """Returns a message that says why PyTorch finds no GPU and how to fix that. It has no final period."""
    if not torch.version.cuda:
        return f"The installed torch ({torch.__version__}) is a CPU build. Install a CUDA build"
    if not (driver := driver_cuda_version()):
        return "No NVIDIA driver is loaded. Install one, or run on a machine with a GPU"
    cuda_major_version = int(torch.version.cuda.partition(".")[0])
    if driver[0] < cuda_major_version:
        required_driver = (
            f"driver {MIN_DRIVERS[cuda_major_version]} or later"
            if cuda_major_version in MIN_DRIVERS
            else "a newer driver"
        )
        return (
            f"The installed torch is built for CUDA {torch.version.cuda}, which needs {required_driver}, "
            f"but the driver supports only up to CUDA {driver[0]}.{driver[1]}. "
            f"Upgrade the driver, or install torch for CUDA {driver[0]} {_DOCKER_BUILD_HINT}"
        )
    return "No GPU is visible to this process. Check nvidia-smi, CUDA_VISIBLE_DEVICES and that the job requests a GPU"


def hint_for(error: Exception) -> str:
    """Returns advice for a training step that failed with this error."""
    known = (hint for text, hint in _HINTS.items() if text.lower() in str(error).lower())
    return next(known, "Try precision=float32 in that stage's settings, or compute.device=cpu.")


def is_out_of_memory(error: BaseException) -> bool:
    if "primitive descriptor" in str(error):  # oneDNN reports an unsupported dtype with this text.
        return False
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return any(symptom in str(error) for symptom in _OUT_OF_MEMORY_MESSAGES)


@contextmanager
def explain_out_of_memory(when: str = "outside a training step", hint: str = "") -> Iterator[None]:
    """Turns an out-of-memory error into an InputError that ends with the hint."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        hint = hint or (
            "More gradient accumulation cannot help. Stop other processes on the device, or train a smaller network."
        )
        raise InputError(f"Training ran out of memory {when}. {hint}") from None
