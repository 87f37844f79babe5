"""The `pretrain` and `finetune` stages."""

import torch

from common import files
from common.errors import InputError
from common.job import Counts, Job
from model.data.batches import Batcher
from model.data.chains import sources_in
from model.folder import load_model, save_model
from model.hardware import Hardware
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import ComputeSettings, NetworkSettings, PretrainSettings, TrainSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer
from model.training.heldout import Heldout
from model.training.loop import TrainingLoop
from model.training.trainer import Trainer


def pretrain(job: Job) -> Counts | None:
    settings = job.section("pretrain", PretrainSettings)
    tokenizer = Tokenizer(files.read_bytes(f"{job.inputs['bpe']}/{TOKENIZER_FILE}"))
    torch.manual_seed(settings.seed)
    network = HierarchicalNetwork(job.section("network", NetworkSettings), len(tokenizer))
    mix = {"wikipedia": settings.wikipedia_weight, "books": settings.books_weight}
    return _train(job, network, tokenizer, settings, job.inputs["pairs"], mix)


def finetune(job: Job) -> Counts | None:
    # The tokenizer comes from the model's own folder, so the two cannot be mismatched.
    network, tokenizer = load_model(job.inputs["pretrain"])
    settings = job.section("finetune", TrainSettings)
    return _train(job, network, tokenizer, settings, job.inputs["stories"], {"stories": 1.0})


def _train(
    job: Job,
    network: HierarchicalNetwork,
    tokenizer: Tokenizer,
    settings: TrainSettings,
    pairs: str,
    mix: dict[str, float],
) -> Counts | None:
    weights = [(source, mix[source.name]) for source in sources_in(pairs, "train") if mix[source.name]]
    if not weights:
        raise InputError(f"No source in {pairs} has a weight above 0. Raise a pretrain.*_weight setting.")
    hardware = Hardware.set_up(job.section("compute", ComputeSettings), settings.precision)
    batcher = Batcher(tokenizer, network.settings.max_tokens, hardware.device)
    heldout_sources = [source for source in sources_in(pairs, "heldout") if mix[source.name]]
    heldout = Heldout(heldout_sources, settings.heldout_pairs, batcher)
    counts = TrainingLoop(job, Trainer(network, batcher, settings, hardware), weights, heldout).run()
    if hardware.rank:
        return None
    save_model(job.output, network, tokenizer)
    return {
        **counts,
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "passes": counts["pairs"] / sum(source.pairs for source, _ in weights),
        "device": hardware.device.type,
        "precision": str(hardware.dtype).removeprefix("torch."),
    }
