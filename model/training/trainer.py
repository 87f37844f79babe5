"""Takes one optimizer step, on any number of processes, without waiting on the device."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from model.data.batches import Batcher
from model.data.chains import Chain
from model.data.loader import StepData
from model.diagnostics import explain_out_of_memory
from model.hardware import Hardware
from model.networks.base import Generative
from model.settings import TrainSettings
from model.training.heldout import BATCH_CHAINS
from model.training.objective import Objective, OwnLossObjective
from model.training.optimizers import OptimizerGroup


@dataclass(frozen=True)
class TrainSpec:
    """Holds what the training loop needs to know about a stage."""

    network: torch.nn.Module
    make_batcher: Callable[[torch.device], Batcher]
    # Writes the network into a folder.
    save: Callable[[str], None]
    settings: TrainSettings
    # The name of the section that `settings` came from, such as `pretrain`. Used in messages.
    section: str
    # The name of the input that the stage trains on.
    dataset: str
    # The batch size of held-out evaluations, in chains.
    heldout_batch_chains: int = BATCH_CHAINS


class Trainer:
    """Holds a network with its objective and optimizers, and takes training steps."""

    def __init__(self, network: nn.Module, batcher: Batcher, settings: TrainSettings, hardware: Hardware) -> None:
        self.network = network.to(hardware.device).train()
        self.batcher = batcher
        self.settings = settings
        self.hardware = hardware
        self.optimizers = OptimizerGroup(network, settings, hardware)
        self.objective: nn.Module = (
            Objective(network, settings) if isinstance(network, Generative) else OwnLossObjective(network, settings)
        )
        if hardware.world_size > 1:
            self.objective = DistributedDataParallel(self.objective, broadcast_buffers=False)
        # The total negative log-likelihood and the number of tokens since the last call of `read_loss`.
        self._totals = torch.zeros(2, device=hardware.device, dtype=torch.float64)
        # The number of target tokens trained on, summed over all processes. Updated only by `read_loss`.
        self.tokens = 0
        # Replaces an empty micro-batch, because every process must take part in averaging the gradients.
        self._dummy_batch = batcher([Chain(["."], [(1, ".")] * (1 + settings.negatives))])

    def step(self, number: int, step: StepData) -> None:
        last_index = max(step.micro_batches)
        for index, batch in step.micro_batches.items():
            # A user's network may draw dropout masks from torch's global generator. Seed it so that resuming is exact.
            torch.manual_seed(hash((self.settings.seed, number, index)))
            accumulating = isinstance(self.objective, DistributedDataParallel) and index != last_index
            with self.objective.no_sync() if accumulating else nullcontext():  # type: ignore[operator]
                with self.hardware.autocast():
                    loss, nll = self.objective(self.batcher.send(batch or self._dummy_batch))
                scale = self.hardware.world_size / batch.global_batch.pairs if batch else 0.0
                self.optimizers.scaler.scale(loss * scale).backward()
            if batch:
                self._totals[0] += nll + 0 * loss.detach()  # Propagates a NaN or infinite loss into the total.
                self._totals[1] += batch.tokens
        self.optimizers.update(number)

    def step_or_explain(self, number: int, step: StepData, section: str) -> None:
        """Takes the step. If memory runs out, the error suggests raising the setting `{section}.accumulation`."""
        accumulation = self.settings.accumulation
        can_split = accumulation * self.hardware.world_size < len(step.chains)
        hint = (
            f"Try --set {section}.accumulation={2 * accumulation}, which uses smaller micro-batches. "
            "The updates stay the same, and existing checkpoints remain valid."
        )
        with explain_out_of_memory(f"at step {number + 1} on {self.hardware.device}", hint if can_split else ""):
            self.step(number, step)

    def read_loss(self) -> float:
        """Returns the mean negative log-likelihood per token since the last call. This waits for the device."""
        nll, tokens = self.hardware.all_reduce(self._totals).tolist()
        self._totals.zero_()
        self.tokens += int(tokens)
        return nll / max(tokens, 1)

    def is_finite(self) -> bool:
        return bool(torch.stack([weight.isfinite().all() for weight in self.optimizers.weights]).all())
