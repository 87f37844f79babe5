"""The `pretrain` and `finetune` stages."""

from collections.abc import Callable
from functools import partial

import torch

from common import files
from common.errors import InputError
from common.job import Counts, Job
from model.data.batches import Batcher
from model.data.chains import sources_in
from model.folder import load_model, new_network, save_model
from model.hardware import Hardware
from model.networks.base import Network
from model.settings import ComputeSettings, NetworkSettings, PretrainSettings, TrainSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer
from model.training.heldout import Heldout
from model.training.loop import TrainingLoop
from model.training.trainer import Trainer

STORIES = {"stories": 1.0}


def _untrained(job: Job) -> tuple[Network, Tokenizer]:
    tokenizer = Tokenizer(files.read_bytes(f"{job.inputs['bpe']}/{TOKENIZER_FILE}"))
    torch.manual_seed(job.section("pretrain", PretrainSettings).seed)
    return new_network(job.section("network", NetworkSettings), tokenizer), tokenizer


def initialise(job: Job) -> Counts:
    """Pretraining for no steps, which needs no corpus."""
    save_model(job.output, *_untrained(job))
    return {"steps": 0}


def pretrain(job: Job) -> Counts | None:
    settings = job.section("pretrain", PretrainSettings)
    mix = {"wikipedia": settings.wikipedia_weight, "books": settings.books_weight}
    return _train_model(job, *_untrained(job), settings, job.inputs["pairs"], mix)


def finetune(job: Job) -> Counts | None:
    # The tokenizer comes from the model's own folder, so the two cannot be mismatched.
    network, tokenizer = load_model(job.inputs["pretrain"])
    return _train_model(job, network, tokenizer, job.section("finetune", TrainSettings), job.inputs["stories"], STORIES)


def _train_model(
    job: Job, network: Network, tokenizer: Tokenizer, settings: TrainSettings, pairs: str, mix: dict[str, float]
) -> Counts | None:
    if settings.steps and (network.settings.architecture == "discriminator") != bool(settings.negatives):
        raise InputError("A discriminator needs the setting `negatives` above 0, and any other network needs it at 0.")
    if counts := train(job, network, partial(network.batcher, tokenizer), settings, pairs, mix):
        save_model(job.output, network, tokenizer)
    return counts


def train(
    job: Job,
    network: torch.nn.Module,
    batcher_on: Callable[[torch.device], Batcher],
    settings: TrainSettings,
    pairs: str,
    mix: dict[str, float],
) -> Counts | None:
    """Of several processes, only the first gets the counts."""
    weights = [(source, mix[source.name]) for source in sources_in(pairs, "train") if mix[source.name]]
    if not weights:
        raise InputError(f"No source in {pairs} has a weight above 0. Raise a pretrain.*_weight setting.")
    hardware = Hardware.set_up(job.section("compute", ComputeSettings), settings.precision)
    batcher = batcher_on(hardware.device)
    heldout_sources = [source for source in sources_in(pairs, "heldout") if mix[source.name]]
    heldout = Heldout(heldout_sources, settings.heldout_pairs, batcher)
    counts = TrainingLoop(job, Trainer(network, batcher, settings, hardware), weights, heldout).run()
    if hardware.rank:
        return None
    return {
        **counts,
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "passes": counts["pairs"] / sum(source.pairs for source, _ in weights),
        "device": hardware.device.type,
        "precision": str(hardware.dtype).removeprefix("torch."),
    }
