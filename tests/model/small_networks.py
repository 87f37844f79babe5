"""Builds every network that the loop trains, small and with dropout on."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch

from flows.config.data_folder import SAMPLE
from model.data.chains import Chain
from model.data.loader import StepData, transform_chains
from model.folder import new_network
from model.settings import ARCHITECTURES, NetworkSettings, TrainSettings
from model.training.trainer import Trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
NETWORKS = [*ARCHITECTURES, "tuned"]
SIZES = NetworkSettings(
    embedding=16, hidden=16, sentence_hidden=8, sentence_layers=2, residual=True, repeat_bonus=True, bag_of_words=1.0
)
TRAINING = {
    "hierarchical": {"token_weights": "learned", "sentence_weights": True, "no_context_share": 0.5},
    "discriminator": {"endings_only": True, "negatives": 3},
    "adversarial": {"endings_only": True},
    "dssm": {"endings_only": True},
    "dual-encoder": {"min_context": 2},
    "tuned": {"no_context_share": 1.0},
}


def stories(count):
    with open(f"{SAMPLE}/rocstories/stories.csv") as file:
        rows = [row[-5:] for row in csv.reader(file)][1 : count + 1]
    return [Chain(row[:4], list(enumerate(row))) for row in rows]


def network_and_batcher(name, tokenizer, device):
    torch.manual_seed(0)
    if name != "tuned":
        network = new_network(replace(SIZES, architecture=name), tokenizer)
        return network, network.batcher(tokenizer, device)
    import transformers

    from model.data.batches import Batcher
    from model.pretrained.tuning import TrainableLm

    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2)
    return TrainableLm(transformers.GPT2LMHeadModel(config)), Batcher(tokenizer, 64, device, flat=True)


def trainer_of(name, tokenizer, hardware, **settings):
    network, batcher = network_and_batcher(name, tokenizer, hardware.device)
    return Trainer(network, batcher, TrainSettings(**TRAINING.get(name, {}) | settings), hardware)


def step_for(trainer, count=7):
    """Returns this process's micro-batches of a step of `count` stories."""
    chains, hardware = transform_chains(stories(count), trainer.settings, np.random.default_rng(0)), trainer.hardware
    batches = trainer.batcher.micro_batches(
        chains, 1, trainer.settings.accumulation, hardware.rank, hardware.world_size
    )
    return StepData(batches, chains)


def loss_and_gradient(trainer, count=7):
    """Returns the loss of a whole step, and the gradient that the optimizers are given."""
    gradients = {}

    def record(optimizer, *_):
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        gradients.update({weight: weight.grad.flatten().clone() for weight in weights})

    for optimizer in trainer.optimizers.members:
        optimizer.register_step_pre_hook(record)
    trainer.step(0, step_for(trainer, count))
    return trainer.read_loss(), torch.cat([gradients[weight] for weight in trainer.optimizers.weights]).cpu()


def after_step(monkeypatch, number, action):
    """Calls `action(trainer)` once, when training has taken `number` steps."""
    step = Trainer.step

    def hooked(trainer, current, batch):
        step(trainer, current, batch)
        if current + 1 == number:
            monkeypatch.undo()
            action(trainer)

    monkeypatch.setattr(Trainer, "step", hooked)
