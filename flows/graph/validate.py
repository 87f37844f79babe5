"""Settings that are each in range, but cannot work together or with this data."""

from typing import Any

from common.errors import InputError
from common.job import RawFile
from common.redaction import storable_options
from common.user_code import is_user_class
from flows.graph.stage import Graph, Stage, with_ancestors

# The special tokens and the single bytes, which take no text to learn.
FIXED_TOKENS = 260

# By stage and role.
RawFiles = dict[str, dict[str, list[RawFile]]]


def validate_stages(graph: Graph, built: list[Stage], raw_files: RawFiles) -> None:
    """Checks the stages that `--use` does not give. A model or a text from elsewhere is known only once it is read."""
    names = {stage.name for stage in built}
    for stage in built:
        if stage.role == "bpe":
            lineage = [earlier.name for earlier in with_ancestors(graph, [stage.name])]
            if names.issuperset(lineage):
                sizes = (file["size"] for name in lineage for found in raw_files[name].values() for file in found)
                _check_vocab_size(stage, sum(sizes))
        elif stage.trains:
            for earlier in with_ancestors(graph, [stage.name]):
                if earlier.name in names and "network" in earlier.settings:
                    _check_negatives(stage, earlier.settings["network"]["architecture"])
        if network := stage.settings.get("network"):
            _check_options(stage, network)


def _check_vocab_size(stage: Stage, data_bytes: int) -> None:
    bpe = stage.settings["bpe"]
    if not bpe["words"] and bpe["vocab_size"] > FIXED_TOKENS + data_bytes:
        raise InputError(
            f"bpe.vocab_size = {bpe['vocab_size']} is too large for {data_bytes:,} bytes of data. "
            "Lower it, or give more text."
        )


def _check_negatives(stage: Stage, architecture: str) -> None:
    training = stage.settings[stage.role]
    if training["steps"] and (architecture == "discriminator") != bool(training["negatives"]):
        wanted = "0" if training["negatives"] else "above 0"
        raise InputError(
            f"{stage.name}: with network.architecture = {architecture}, {stage.role}.negatives must be {wanted}, "
            f"not {training['negatives']}."
        )


def _check_options(stage: Stage, network: dict[str, Any]) -> None:
    if storable_options("", network["options"]) != network["options"]:
        raise InputError(
            f"{stage.name}: network.options hold a credential, and they are stored with the model. "
            "Give that option as env:NAME, to read it from the environment variable NAME."
        )
    if network["options"] and not is_user_class(network["architecture"]):
        raise InputError(
            f"{stage.name}: network.options are for a network of your own, and {network['architecture']} takes none. "
            "Its sizes are settings, such as network.hidden."
        )
