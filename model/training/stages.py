"""Implements the `pretrain` and `finetune` stages."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch

from common.errors import InputError
from common.events import note
from common.job import Counts, Job
from common.plurals import counted
from model.data.batches import Batcher
from model.data.chains import Chain, PairSource, sample_chains, sources_in
from model.data.subset import subset_of
from model.diagnostics import explain_out_of_memory
from model.folder import load_model, load_tokenizer, new_network, save_model
from model.hardware import Hardware
from model.networks.base import Network
from model.settings import ComputeSettings, NetworkSettings, TrainSettings
from model.tokenizer import Tokenizer
from model.training.distributed import require_shared_folder, retry_if_rank_lost
from model.training.heldout import HeldoutSet, heldout_ids
from model.training.loop import TrainingLoop
from model.training.trainer import Trainer, TrainSpec
from model.training.validation import ValidationSet
from model.user_code.reads import recording

# The input that each stage trains on.
DATASETS = {"pretrain": "pairs", "finetune": "stories"}
# If there is too little held-out text, measurements use this many (context, target) pairs of the training text.
TRAINING_SAMPLE_PAIRS = 1000


def initialise(job: Job) -> Counts:
    """Saves an untrained model. This is `pretrain` with no steps, which needs no corpus."""
    with recording(job):
        save_model(job.output, *starting_model(job))
    return {"steps": 0}


def pretrain(job: Job) -> Counts:
    with recording(job):
        return train(job, train_spec(job, "pretrain", *starting_model(job)))


def finetune(job: Job) -> Counts:
    with recording(job):
        return train(job, train_spec(job, "finetune", *starting_model(job)))


def starting_model(job: Job) -> tuple[Network, Tokenizer]:
    """Loads the model that the stage continues from, or creates a new one from the settings."""
    # A loaded model uses the tokenizer in its own folder, so the weights and the tokenizer always match.
    if folder := job.inputs.get("continued") or job.inputs.get("pretrain"):
        return load_model(folder, job.user_files)
    tokenizer = load_tokenizer(job.inputs["bpe"])
    torch.manual_seed(job.section("pretrain", TrainSettings).seed)
    return new_network(job.section("network", NetworkSettings), tokenizer, job.user_files), tokenizer


def train_spec(job: Job, section: str, network: Network, tokenizer: Tokenizer) -> TrainSpec:
    settings = job.section(section, TrainSettings)
    needs_negatives = network.settings.architecture == "discriminator"
    if settings.steps and needs_negatives != bool(settings.negatives):
        raise InputError(
            f"{section}.negatives must be above 0 for the discriminator architecture, and 0 for any other architecture."
        )
    save = partial(save_model, network=network, tokenizer=tokenizer)
    return TrainSpec(network, partial(network.batcher, tokenizer), save, settings, section, DATASETS[section])


def _corpus_weights(job: Job) -> dict[str, float]:
    return {name: row["weight"] for name, row in job.rows("corpora", dict).items()}


def weighted_sources(job: Job, spec: TrainSpec, split: str) -> list[tuple[PairSource, float]]:
    """Returns the sources with a weight above 0, each with its weight. The default weight is 1."""
    folder = job.inputs[spec.dataset]
    weights = _corpus_weights(job)
    weighted = [(source, weights.get(source.name, 1.0)) for source in sources_in(folder, split)]
    if split == "train" and not any(weight for _, weight in weighted):
        raise InputError(f"No source in {folder} has a weight above 0. Raise corpora.NAME.weight for one of them.")
    return [(source, weight) for source, weight in weighted if weight]


def training_sources(job: Job, spec: TrainSpec) -> tuple[list[tuple[PairSource, float]], Counts]:
    """Returns the weighted training sources, restricted to `data_fraction` of their documents.

    Also returns the numbers of selected documents and pairs, or an empty dict if `data_fraction` is 1.
    """
    whole = weighted_sources(job, spec, "train")
    fraction = spec.settings.data_fraction
    if fraction == 1:
        return whole, {}
    subsets = []
    documents = 0
    for source, weight in whole:
        subset, subset_documents = subset_of(source, fraction)
        documents += subset_documents
        if subset.pairs:
            subsets.append((subset, weight))
    if not subsets:
        raise InputError(
            f"{spec.section}.data_fraction = {fraction:g} selects no document of the training text in "
            f"{job.inputs[spec.dataset]}. Raise {spec.section}.data_fraction, or add more documents."
        )
    return subsets, {"selected": {"documents": documents, "pairs": sum(subset.pairs for subset, _ in subsets)}}


def within_max_epochs(settings: TrainSettings, sources: list[PairSource]) -> TrainSettings:
    """Returns the settings with a shorter schedule, if `steps` would exceed `max_epochs` passes over the sources."""
    steps_per_epoch = sum(source.pairs for source in sources) / settings.batch_pairs
    steps = max(1, round(settings.max_epochs * steps_per_epoch))
    if not settings.max_epochs or steps >= settings.steps:
        return settings
    return replace(settings, steps=steps, warmup_steps=min(settings.warmup_steps, steps // 10))


def _report_subset(job: Job, spec: TrainSpec, subsets: list[PairSource], selected: Counts) -> None:
    whole = [source for source, _ in weighted_sources(job, spec, "train")]
    setting = f"{spec.section}.data_fraction = {spec.settings.data_fraction:g}"
    note(
        f"{setting} selects {counted(selected['documents'], 'documents')} with {selected['pairs']:,} of the "
        f"{sum(source.pairs for source in whole):,} training pairs"
    )
    for name in sorted({source.name for source in whole} - {subset.name for subset in subsets}):
        note(f"warning: {setting} selects no document of {name}, so training leaves that corpus out")


def _warn_of_unused_weights(job: Job, sources: list[PairSource]) -> None:
    present = {source.name for source in sources}
    for name, weight in _corpus_weights(job).items():
        if weight not in (0, 1) and name not in present:
            note(f"warning: {name} has the weight {weight}, but no training pairs come from that corpus")


def _require_targets(sample: list[Chain], spec: TrainSpec) -> None:
    minimum = spec.settings.min_context
    if spec.settings.steps and all(position < minimum for chain in sample for position, _ in chain.targets):
        raise InputError(
            f"With {spec.section}.min_context = {minimum}, there is nothing to train on: no target in a sample of the "
            f"{spec.dataset} has that many sentences before it. Lower {spec.section}.min_context."
        )


def _report_truncation(sample: Iterable[Chain], batcher: Batcher) -> None:
    sentences = list({sentence for chain in sample for sentence in chain.sentences})
    lengths = map(len, batcher.tokenizer.encode(sentences, batcher.max_tokens + 1))
    if truncated := sum(length > batcher.max_tokens for length in lengths):
        note(
            f"training truncates sentences to {batcher.max_tokens} tokens, "
            f"which affects {truncated:,} in a sample of {len(sentences):,}"
        )


def train(job: Job, spec: TrainSpec) -> Counts:
    """Trains and saves the model. Every rank returns the run's statistics, such as its steps and perplexity."""
    source_weights, subset_counts = training_sources(job, spec)
    sources = [source for source, _ in source_weights]
    settings = within_max_epochs(spec.settings, sources)
    if settings.steps < spec.settings.steps:
        note(
            f"{spec.section}.max_epochs = {settings.max_epochs:g} limits training to {counted(settings.steps, 'steps')}"
        )
    if subset_counts:
        _report_subset(job, spec, sources, subset_counts["selected"])
    _warn_of_unused_weights(job, sources)
    with explain_out_of_memory(), retry_if_rank_lost():
        hardware = Hardware.set_up(job.section("compute", ComputeSettings), settings.precision)
        require_shared_folder(hardware, job.work)
        batcher = spec.make_batcher(hardware.device)
        heldout_sources = [source for source, _ in weighted_sources(job, spec, "heldout")]
        heldout_chains = list(sample_chains(heldout_sources, settings.heldout_pairs))
        training_chains = list(sample_chains(sources, TRAINING_SAMPLE_PAIRS))
        _require_targets(training_chains, spec)
        _report_truncation(heldout_chains or training_chains, batcher)
        heldout = HeldoutSet(heldout_chains, training_chains, batcher, spec.heldout_batch_chains)
        validation = ValidationSet.read(job, spec.network, batcher)
        trainer = Trainer(spec.network, batcher, settings, hardware)
        counts = TrainingLoop(job, spec, trainer, source_weights, heldout, validation).run()
    return {
        **counts,
        **subset_counts,
        **(heldout_ids(heldout_chains, batcher) if "perplexity" in counts else {}),
        "parameters": sum(weight.numel() for weight in spec.network.parameters()),
        "device": hardware.device.type,
        "precision": str(hardware.dtype).removeprefix("torch."),
    }
