"""Chooses the device and the precision, and connects the processes of a distributed run."""

import ctypes
import gc
import os
import platform
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from common.errors import InputError
from model.diagnostics import why_no_gpu
from model.settings import ComputeSettings

# The size of oneDNN's kernel caches. This is enough for the forward and backward passes of one transformer layer, and
# the next layer reuses the same kernels.
CACHED_KERNELS = 32
# Parameters of glibc's mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_LARGEST_C_INT = 2**31 - 1


def choose_device(name: str = "auto") -> torch.device:
    """Returns the named device. `auto` prefers a GPU, and `cuda` is the GPU of this process's local rank."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"A GPU was requested, but PyTorch found none. {why_no_gpu()}; or set compute.device=cpu.")
    if name != "cuda":
        return torch.device(name)
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    gpus = torch.cuda.device_count()
    if processes > gpus:
        raise InputError(
            f"Each of the {processes} training processes needs a GPU, but PyTorch found only {gpus}. "
            "Lower compute.processes."
        )
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def configure_stage_process(compute: ComputeSettings) -> torch.device:
    """Applies process-wide settings and returns the device. The Python API must not call this in a user's process.

    Call it before any network runs: oneDNN reads its settings once, and new threads inherit the denormal mode.
    """
    device = choose_device(compute.device)
    if compute.threads:
        torch.set_num_threads(compute.threads)
    # Flush denormal numbers to zero. Saturated LSTM gates produce them, and they are many times slower on a CPU.
    torch.set_flush_denormal(True)
    # Exclude torch's many objects from garbage collection. Scanning them takes a quarter of the data loader's time.
    gc.freeze()
    if device.type == "cuda":
        torch.cuda.set_device(device)
        # Disable TF32. It rounds a float32 LSTM's products to ten bits, so GPU scores would differ from CPU scores.
        torch.backends.cudnn.allow_tf32 = False
    else:
        _keep_freed_memory()
        _limit_kernel_caches()
    return device


@dataclass(frozen=True)
class Hardware:
    """The device and dtype that this process computes with, and its rank in a distributed run."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    rank: int = 0
    world_size: int = 1

    @classmethod
    def set_up(cls, compute: ComputeSettings, precision: str = "float32") -> "Hardware":
        """Returns this process's hardware. A process that torchrun started also joins the process group."""
        device = configure_stage_process(compute)
        dtype = compute_dtype(device, precision)
        world_size = int(os.environ.get("WORLD_SIZE", 1))
        if world_size > 1 and not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        hardware = cls(device, dtype, int(os.environ.get("RANK", 0)), world_size)
        if device.type != "cuda":
            hardware._enable_onednn_if_usable()
        return hardware

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def needs_loss_scaling(self) -> bool:
        # Some PyTorch releases run cuDNN LSTMs in float16 whichever dtype was requested, so test a real LSTM.
        return torch.float16 in (self.dtype, self._lstm_dtype())

    def _enable_onednn_if_usable(self) -> None:
        """Enables oneDNN unless its LSTM fails in bfloat16, as on older CPUs. PyTorch's own LSTM runs on any CPU."""
        torch.backends.mkldnn.enabled = True  # type: ignore[assignment]
        try:
            self._lstm_dtype()
        except RuntimeError:
            torch.backends.mkldnn.enabled = False  # type: ignore[assignment]

    def _lstm_dtype(self) -> torch.dtype:
        """Returns the output dtype of a small LSTM under autocast."""
        if self.dtype == torch.float32:
            return self.dtype
        with self.autocast():
            states, _ = torch.nn.LSTM(8, 8, device=self.device)(torch.zeros(1, 1, 8, device=self.device))
        return states.dtype

    def all_reduce(self, values: Tensor) -> Tensor:
        """Returns the sum over all processes."""
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def all_gather(self, number: int) -> list[int]:
        """Returns every process's `number`, in rank order. Uses CPU tensors, to avoid synchronising the GPU."""
        numbers = torch.zeros(self.world_size, dtype=torch.int64)
        numbers[self.rank] = number
        return self.all_reduce(numbers).tolist()

    def barrier(self) -> None:
        self.all_gather(0)


def _keep_freed_memory() -> None:
    """Stops glibc from returning large freed blocks to the system.

    Otherwise, the page faults from allocating those blocks again take a quarter of each training step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _LARGEST_C_INT)
        libc.mallopt(_M_MMAP_MAX, 0)


def _limit_kernel_caches() -> None:
    """Shrinks the kernel caches of oneDNN and PyTorch's oneDNN wrapper, which default to 1,024 batch shapes.

    Cached kernels are small and long-lived, so they fragment the heap. The heap then grows by many times their size.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(CACHED_KERNELS))


def compute_dtype(device: torch.device, precision: str) -> torch.dtype:
    """Returns the dtype that the `precision` setting selects on this device."""
    if precision == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # `auto` uses bfloat16 only on a CPU with these instructions. Emulated bfloat16 is slower than float32.
    has_native_bfloat16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_tile"))
    return torch.bfloat16 if has_native_bfloat16 or precision == "mixed" else torch.float32
