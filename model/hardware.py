"""The device, the precision and this process's place among several."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from common.errors import InputError
from common.job import Job
from model.settings import ComputeSettings


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(
            "A GPU was asked for, but PyTorch sees none. Check the driver and that torch is a CUDA build, "
            "or set compute.device=cpu."
        )
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)


def check(job: Job) -> None:
    choose_device(job.section("compute", ComputeSettings).device)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype = torch.float32
    rank: int = 0
    world: int = 1

    @classmethod
    def set_up(cls, compute: ComputeSettings, precision: str = "float32") -> "Hardware":
        """Joins the other processes if torchrun started this one."""
        device = choose_device(compute.device)
        if compute.threads:
            torch.set_num_threads(compute.threads)
        # Denormal numbers, which saturated gates breed, are many times slower on a CPU.
        torch.set_flush_denormal(True)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        else:
            _keep_freed_memory()
        world = int(os.environ.get("WORLD_SIZE", 1))
        if world > 1 and not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        return cls(device, _compute_type(device, precision), int(os.environ.get("RANK", 0)), world)

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def needs_loss_scaling(self) -> bool:
        """Some releases run cuDNN LSTMs in float16 whatever was asked for, so look at a real one."""
        if self.device.type != "cuda":
            return False
        with self.autocast():
            states, _ = torch.nn.LSTM(8, 8, device=self.device)(torch.zeros(1, 1, 8, device=self.device))
        return torch.float16 in (self.dtype, states.dtype)

    def total(self, values: Tensor) -> Tensor:
        """The sum over all processes."""
        if self.world > 1:
            distributed.all_reduce(values)
        return values


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and faulting them in again took a quarter of each step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def _compute_type(device: torch.device, precision: str) -> torch.dtype:
    if precision == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if native or precision == "mixed" else torch.float32
