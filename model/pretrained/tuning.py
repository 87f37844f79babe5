"""Fine-tunes a pretrained language model on ROCStories (the `tune` stage), with the shared training loop."""

from itertools import accumulate
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.job import Counts, Job
from model.data.batches import Batch, Batcher
from model.evaluation.registry import SystemConfig, SystemSpec
from model.evaluation.saved import write_description
from model.folder import load_weights, save_weights
from model.hardware import configure_stage_process
from model.networks.base import WrappedLm
from model.pretrained.checkpoint import quiet_transformers
from model.pretrained.loading import LmTokenizer, load_lm
from model.pretrained.settings import TuneSettings
from model.settings import ComputeSettings
from model.training.stages import train
from model.training.trainer import TrainSpec

SYSTEM = SystemSpec("pretrained-lm-tuned", scorer="pretrained-lm")
MAX_TOKENS = 128
# A batch is split into buckets of similar length. An extra bucket must save this many padding tokens to be worthwhile.
# The value is lower than for an LSTM, because a transformer's cost depends mostly on its token count.
BUCKET_COST = 60
# Held-out batches are small, because the logits of a large vocabulary take much memory.
HELDOUT_BATCH_CHAINS = 8


class TrainableLm(WrappedLm):
    def train(self, mode: bool = True) -> Self:
        """Keeps dropout off, since its masks would depend on how a step is split among processes."""
        return super().train(False)

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        return self.total_loss(batch) / batch.global_batch.tokens

    @quiet_transformers()
    def total_loss(self, batch: Batch) -> Tensor:
        sequences = batch.sequences
        assert sequences
        # No attention mask is needed: the padding is on the right, and a causal model never attends to it.
        logits = [
            bucket.unpad(self.lm(bucket.tokens.T, use_cache=False).logits.transpose(0, 1))
            for bucket in sequences.buckets
        ]
        predictions = torch.cat(logits).index_select(0, sequences.before)
        return functional.cross_entropy(predictions, sequences.tokens, reduction="sum")


def _freeze(network: nn.Module, fraction: float) -> None:
    """Freezes `fraction` of the weights, starting from the input side. This shortens the backward pass."""
    weights = list(network.parameters())
    cumulative_sizes = list(accumulate(weight.numel() for weight in weights))
    for weight, cumulative_size in zip(weights, cumulative_sizes, strict=True):
        weight.requires_grad_(cumulative_size > fraction * cumulative_sizes[-1])


def tune(job: Job) -> Counts:
    return train(job, tune_spec(job))


def tune_spec(job: Job) -> TrainSpec:
    # The process must be configured before any network runs, and `load_lm` runs the model once.
    configure_stage_process(job.section("compute", ComputeSettings))
    network = TrainableLm(load_lm(job))
    tokenizer = LmTokenizer(job)
    settings = job.section("tune", TuneSettings)
    if "continued" in job.inputs:
        load_weights(job.inputs["continued"], network.lm)
    _freeze(network, settings.frozen)

    def make_batcher(device: torch.device) -> Batcher:
        bucket_cost = BUCKET_COST if device.type == "cpu" else None
        return Batcher(tokenizer, MAX_TOKENS, device, bucket_cost, flat=True)  # type: ignore[arg-type]

    def save(folder: str) -> None:
        save_weights(folder, network.lm)
        write_description(
            folder, SystemConfig(system=SYSTEM, settings={"lm": job.settings["lm"]}, inputs={"tune": "."})
        )

    return TrainSpec(network, make_batcher, save, settings, "tune", "stories", HELDOUT_BATCH_CHAINS)
