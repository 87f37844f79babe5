"""A model folder: weights, sizes and the tokenizer that they were trained with."""

from dataclasses import asdict
from pkgutil import resolve_name

import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from common import files
from common.errors import InputError, check_version
from model.networks.base import Network
from model.settings import ARCHITECTURES, NetworkSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer

FORMAT_VERSION = 1
WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"


def new_network(settings: NetworkSettings, tokenizer: Tokenizer) -> Network:
    return resolve_name(ARCHITECTURES[settings.architecture]).create(settings, tokenizer)


def save_weights(folder: str, network: nn.Module) -> None:
    weights = {name: weight.cpu().contiguous().clone() for name, weight in network.state_dict().items()}
    files.write_bytes(f"{folder}/{WEIGHTS_FILE}", safetensors.torch.save(weights))


def load_weights(folder: str, network: nn.Module) -> None:
    network.load_state_dict(safetensors.torch.load(files.read_bytes(f"{folder}/{WEIGHTS_FILE}")))


def save_model(folder: str, network: Network, tokenizer: Tokenizer) -> None:
    config = {
        "format_version": FORMAT_VERSION,
        "network": asdict(network.settings),
        "tokenizer_sha256": tokenizer.digest,
    }
    save_weights(folder, network)
    files.write_bytes(f"{folder}/{TOKENIZER_FILE}", tokenizer.proto)
    files.write_json(f"{folder}/{CONFIG_FILE}", config)


def load_model(folder: str) -> tuple[Network, Tokenizer]:
    try:
        config = files.read_json(f"{folder}/{CONFIG_FILE}")
        check_version(config["format_version"], FORMAT_VERSION, f"{folder}/{CONFIG_FILE}")
        tokenizer = Tokenizer(files.read_bytes(f"{folder}/{TOKENIZER_FILE}"))
        if tokenizer.digest != config["tokenizer_sha256"]:
            raise InputError(
                f"{folder}/{TOKENIZER_FILE} is not the tokenizer that this model was trained with. "
                "Copy the model folder again, whole."
            )
        network = new_network(NetworkSettings(**config["network"]), tokenizer)
        load_weights(folder, network)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a model folder: it needs {WEIGHTS_FILE}, {CONFIG_FILE} and {TOKENIZER_FILE}. "
            "`storycloze path finetune` prints one."
        ) from None
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy the folder again.") from None
    return network.eval(), tokenizer
