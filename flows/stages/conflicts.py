"""Settings that are each in range, but cannot work together or with this data."""

from typing import Any

from common.errors import InputError
from common.redaction import redacted
from common.user_code import is_users
from flows.stages.stage import Graph, Stage, closure

# The special pieces and the single bytes, which take no text to learn.
GIVEN_PIECES = 260

# By stage and role.
RawFiles = dict[str, dict[str, list[dict[str, Any]]]]


def refuse_conflicts(graph: Graph, built: list[Stage], raw_files: RawFiles) -> None:
    """Of the stages that are not given by `--use`. A model or a text from elsewhere is known only once it is read."""
    names = {stage.name for stage in built}
    for stage in built:
        if stage.role == "bpe":
            lineage = [earlier.name for earlier in closure(graph, [stage.name], ())]
            if names.issuperset(lineage):
                sizes = (file["size"] for name in lineage for found in raw_files[name].values() for file in found)
                _check_pieces(stage, sum(sizes))
        elif stage.trains:
            for earlier in closure(graph, [stage.name], ()):
                if earlier.name in names and "network" in earlier.settings:
                    _check_negatives(stage, earlier.settings["network"]["architecture"])
        if network := stage.settings.get("network"):
            _check_options(stage, network)


def _check_pieces(stage: Stage, data_bytes: int) -> None:
    bpe = stage.settings["bpe"]
    if not bpe["words"] and bpe["vocab_size"] > GIVEN_PIECES + data_bytes:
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
    if redacted(network["options"]) != network["options"]:
        raise InputError(
            f"{stage.name}: network.options hold a credential, and they are stored with the model. "
            "Have the network read it from the environment."
        )
    if network["options"] and not is_users(network["architecture"]):
        raise InputError(
            f"{stage.name}: network.options are for a network of your own, and {network['architecture']} takes none. "
            "Its sizes are settings, such as network.hidden."
        )
