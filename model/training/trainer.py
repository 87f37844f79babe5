"""One optimizer step, on any number of processes, without waiting on the device."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from model.data.batches import Batcher
from model.data.chains import Chain
from model.data.loader import Step
from model.diagnostics import explain_out_of_memory
from model.hardware import Hardware
from model.networks.base import Generative
from model.settings import TrainSettings
from model.training.objective import NetworksObjective, Objective
from model.training.optimizers import Updater


@dataclass(frozen=True)
class Trainee:
    network: torch.nn.Module
    batcher_on: Callable[[torch.device], Batcher]
    # Writes the network into a folder.
    save: Callable[[str], None]
    settings: TrainSettings
    # The name of those settings' section, for messages.
    section: str
    # The input that it learns from.
    text: str


class Trainer:
    def __init__(self, network: nn.Module, batcher: Batcher, settings: TrainSettings, hardware: Hardware) -> None:
        self.network = network.to(hardware.device).train()
        self.batcher, self.settings, self.hardware = batcher, settings, hardware
        self.updater = Updater(network, settings, hardware)
        self.objective: nn.Module = (
            Objective(network, settings) if isinstance(network, Generative) else NetworksObjective(network, settings)
        )
        if hardware.world > 1:
            self.objective = DistributedDataParallel(self.objective, broadcast_buffers=False)
        # Negative log-likelihood and tokens since the last reading.
        self._totals = torch.zeros(2, device=hardware.device, dtype=torch.float64)
        # A process with no share of a step must still take part in averaging the gradients.
        self._idle = batcher([Chain(["."], [(1, ".")] * (1 + settings.negatives))])

    def step(self, number: int, step: Step) -> None:
        last = max(step.passes)
        for index, batch in step.passes.items():
            # For a user's network, whose dropout draws from torch's generator. It then resumes exactly too.
            torch.manual_seed(hash((self.settings.seed, number, index)))
            postponed = isinstance(self.objective, DistributedDataParallel) and index != last
            with self.objective.no_sync() if postponed else nullcontext():  # type: ignore[operator]
                with self.hardware.autocast():
                    loss, nats = self.objective(self.batcher.send(batch or self._idle))
                share = self.hardware.world / batch.whole.pairs if batch else 0.0
                self.updater.scaler.scale(loss * share).backward()
            if batch:
                self._totals[0] += nats + 0 * loss.detach()  # A loss that is not finite must show here.
                self._totals[1] += batch.tokens
        self.updater.update(number)

    def step_or_explain(self, number: int, step: Step, section: str) -> None:
        """Takes the step. If memory runs out, the error names the setting of `section` to raise."""
        accumulation = self.settings.accumulation
        can_split = accumulation * self.hardware.world < len(step.chains)
        hint = f"Try --set {section}.accumulation={2 * accumulation}, which changes no update and keeps checkpoints."
        with explain_out_of_memory(f"at step {number + 1} on {self.hardware.device}", hint if can_split else ""):
            self.step(number, step)

    def read_loss(self) -> float:
        """Mean negative log-likelihood of a token since the last reading. Waits for the device."""
        nats, tokens = self.hardware.total(self._totals).tolist()
        self._totals.zero_()
        return nats / max(tokens, 1)

    def is_finite(self) -> bool:
        return bool(torch.stack([weight.isfinite().all() for weight in self.updater.weights]).all())
