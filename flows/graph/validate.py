"""Rejects settings that are each valid, but cannot work together or with this data."""

from common.errors import InputError
from common.job import RawFile
from common.redaction import storable_options
from common.user_code import is_user_class
from flows.graph.stage import Graph, Stage, with_ancestors
from model.settings import BpeSettings, NetworkSettings

# Every BPE vocabulary starts with 4 special tokens and the 256 single bytes. Only the rest are learned from text.
FIXED_TOKENS = 260

# Indexed as `raw_files[stage][source]`, where a source is a corpus, a set, `rocstories` or `vectors`.
RawFiles = dict[str, dict[str, list[RawFile]]]


def validate_stages(graph: Graph, built: list[Stage], raw_files: RawFiles) -> None:
    """Checks the stages that this run builds. An artifact from `--use` can be checked only when it is read."""
    built_names = {stage.name for stage in built}
    for stage in built:
        if stage.role == "bpe":
            _check_name_masking(stage)
            lineage = [earlier.name for earlier in with_ancestors(graph, [stage.name])]
            if built_names.issuperset(lineage):
                sizes = (file["size"] for name in lineage for listed in raw_files[name].values() for file in listed)
                _check_vocab_size(stage, sum(sizes))
        elif stage.trains:
            _check_context_limits(stage)
            for earlier in with_ancestors(graph, [stage.name]):
                if earlier.name in built_names and "network" in earlier.settings:
                    _check_negatives(stage, NetworkSettings(**earlier.settings["network"]).architecture)
        if "network" in stage.settings:
            _check_options(stage, NetworkSettings(**stage.settings["network"]))


def _check_name_masking(stage: Stage) -> None:
    bpe = BpeSettings(**stage.settings["bpe"])
    if bpe.mask_names and not bpe.words:
        raise InputError(f"{stage.name}: bpe.mask_names needs a vocabulary of whole words. Also set bpe.words=true.")


def _check_vocab_size(stage: Stage, data_bytes: int) -> None:
    bpe = BpeSettings(**stage.settings["bpe"])
    if not bpe.words and bpe.vocab_size > FIXED_TOKENS + data_bytes:
        raise InputError(
            f"bpe.vocab_size = {bpe.vocab_size} is too large for {data_bytes:,} bytes of data. "
            "Lower it, or provide more text."
        )


def _check_context_limits(stage: Stage) -> None:
    training = stage.training
    if training.min_context > training.max_context:
        raise InputError(
            f"{stage.name}: {stage.role}.min_context = {training.min_context} is above {stage.role}.max_context = "
            f"{training.max_context}. Change one of them."
        )


def _check_negatives(stage: Stage, architecture: str) -> None:
    training = stage.training
    if training.steps and (architecture == "discriminator") != bool(training.negatives):
        wanted = "0" if training.negatives else "above 0"
        raise InputError(
            f"{stage.name}: with network.architecture = {architecture}, {stage.role}.negatives must be {wanted}, "
            f"not {training.negatives}."
        )


def _check_options(stage: Stage, network: NetworkSettings) -> None:
    if storable_options("", network.options) != network.options:
        raise InputError(
            f"{stage.name}: network.options contain a credential, which would be stored with the model. "
            "Write that option as env:NAME, to read it from the environment variable NAME."
        )
    if network.options and not is_user_class(network.architecture):
        raise InputError(
            f"{stage.name}: network.options are for a network of your own, and {network.architecture} takes none. "
            "To size a built-in network, use settings such as network.hidden."
        )
