"""Times real training steps, and counts their useful FLOPs, which exclude padding."""

import time
from collections.abc import Callable

import torch

from model.data.batches import Batch
from model.data.loader import StepData
from model.networks.hierarchical import HierarchicalNetwork
from model.networks.matmul import fast_matmul
from model.training.trainer import Trainer

# The size of a square matrix whose product saturates the device.
MATRIX_SIZES = {"cpu": 4096, "cuda": 16384}


def useful_flops(network: HierarchicalNetwork, batch: Batch) -> int:
    """Counts matmul FLOPs on non-padding tokens: two per weight in the forward pass, and four in the backward."""

    def matrix_weight_count(module: torch.nn.Module | None) -> int:
        return sum(weight.numel() for weight in module.parameters() if weight.ndim == 2) if module else 0

    context_tokens = sum(len(bucket.real) for bucket in batch.contexts)
    sentences = sum(len(bucket.rows) for bucket in batch.contexts)
    return 6 * (
        context_tokens * matrix_weight_count(network.encoder.sentence)
        + sentences * (matrix_weight_count(network.encoder.document) + matrix_weight_count(network.encoder.shortcut))
        + batch.tokens
        * (matrix_weight_count(network.decoder) + matrix_weight_count(network.projection) + network.embedding.numel())
    )


def peak_gflops(device: torch.device, dtype: torch.dtype) -> float:
    """Returns the best speed of several large matmuls, by torch.matmul and by `fast_matmul`."""
    size = MATRIX_SIZES[device.type]
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    times = []
    for multiply in (torch.matmul, fast_matmul) * 3:
        started = time.perf_counter()
        multiply(matrix, matrix.T)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times) / 1e9


class TimedTraining:
    def __init__(self, trainer: Trainer, next_step: Callable[[], StepData], warm_up: int) -> None:
        assert isinstance(trainer.network, HierarchicalNetwork)
        self.trainer = trainer
        self.network = trainer.network
        self.next_step = next_step
        for number in range(warm_up):
            trainer.step(number, next_step())
        self.steps = warm_up
        self.reset()

    def reset(self) -> None:
        self.pairs = self.flops = 0
        self.seconds = self.waited = 0.0

    def run(self, seconds: float) -> None:
        """Trains for the given number of seconds, and for at least one step."""
        self.trainer.read_loss()  # Waits for the device.
        started = time.perf_counter()
        while True:
            self._take_step()
            if time.perf_counter() - started >= seconds:
                break
        self.trainer.read_loss()
        self.seconds += time.perf_counter() - started

    def _take_step(self) -> None:
        started = time.perf_counter()
        step = self.next_step()
        self.waited += time.perf_counter() - started
        self.trainer.step(self.steps, step)
        self.steps += 1
        self.pairs += step.pairs
        self.flops += sum(useful_flops(self.network, batch) for batch in step.micro_batches.values() if batch)

    def results(self) -> dict[str, float]:
        return {
            "pairs_per_second": self.pairs / self.seconds,
            "useful_gflops": self.flops / self.seconds / 1e9,
            "data_wait": self.waited / self.seconds,
        }
