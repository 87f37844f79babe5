"""Saves and loads checkpoints: each is one safetensors file, whose name contains its step and its hash."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from common import files
from common.errors import check_version
from common.events import note
from common.migrations import upgrade_checkpoint_state

FORMAT_VERSION = 1
CHECKPOINTS = "checkpoints"
KEEP_LAST = 2
_FILE_NAME_PATTERN = re.compile(r"step-(\d+)-(\w+)\.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    step: int
    network: dict[str, Tensor]
    optimizer: dict[str, Tensor]
    state: dict[str, Any]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _checkpoint_names(folder: str) -> list[re.Match[str]]:
    """Returns a match for each checkpoint's file name, newest first. Group 1 is the step and group 2 is the hash."""
    return [match for name in reversed(files.listing(folder)) if (match := _FILE_NAME_PATTERN.fullmatch(name))]


def saved_step(folder: str) -> int:
    """Returns the newest checkpoint's step, or 0, without reading the file."""
    return next((int(match[1]) for match in _checkpoint_names(folder)), 0)


def snapshot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Returns CPU copies of the tensors, which later steps do not modify."""
    return {name: value.to("cpu", copy=True) for name, value in tensors.items()}


def serialise(checkpoint: Checkpoint) -> tuple[str, bytes]:
    """Returns the checkpoint's file name and content."""
    state = json.dumps({"format_version": FORMAT_VERSION, **checkpoint.state}).encode()
    tensors = {"state": torch.frombuffer(bytearray(state), dtype=torch.uint8)}
    for part in ("network", "optimizer"):
        tensors |= {f"{part}/{name}": value for name, value in getattr(checkpoint, part).items()}
    data = safetensors.torch.save(tensors)
    return f"step-{checkpoint.step:010}-{_digest(data)}.safetensors", data


def save_checkpoint(folder: str, checkpoint: Checkpoint) -> None:
    """Writes the checkpoint, and deletes all but the newest `KEEP_LAST` checkpoints."""
    name, data = serialise(checkpoint)
    files.write_bytes(f"{folder}/{name}", data)
    # Any other checkpoint at this step or later is damaged, or training would have resumed from it. Delete it too.
    others = [match for match in _checkpoint_names(folder) if match[0] != name]
    earlier = [match for match in others if int(match[1]) < checkpoint.step]
    for match in others:
        if match not in earlier[: KEEP_LAST - 1]:
            files.remove(f"{folder}/{match[0]}")


def load_checkpoint(folder: str) -> Checkpoint | None:
    """Returns the newest checkpoint that is intact."""
    for match in _checkpoint_names(folder):
        data = files.read_bytes(f"{folder}/{match[0]}")
        if _digest(data) != match[2]:
            note(f"checkpoint {match[0]} is damaged; falling back to the previous checkpoint")
            continue
        tensors = safetensors.torch.load(data)
        state = json.loads(tensors.pop("state").numpy().tobytes())
        check_version(state["format_version"], FORMAT_VERSION, f"{folder}/{match[0]}")
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimizer": {}}
        for full_name, value in tensors.items():
            part, _, name = full_name.partition("/")
            parts[part][name] = value
        return Checkpoint(int(match[1]), parts["network"], parts["optimizer"], upgrade_checkpoint_state(state))
    return None
