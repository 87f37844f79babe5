"""A model folder: weights, sizes and the tokenizer that they were trained with."""

from dataclasses import asdict

import safetensors.torch
from safetensors import SafetensorError

from common import files
from common.errors import InputError, check_version
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import NetworkSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer

FORMAT_VERSION = 1
WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"


def save_model(folder: str, network: HierarchicalNetwork, tokenizer: Tokenizer) -> None:
    weights = {name: weight.cpu().clone() for name, weight in network.state_dict().items()}
    config = {
        "format_version": FORMAT_VERSION,
        "network": asdict(network.settings),
        "tokenizer_sha256": tokenizer.digest,
    }
    files.write_bytes(f"{folder}/{WEIGHTS_FILE}", safetensors.torch.save(weights))
    files.write_bytes(f"{folder}/{TOKENIZER_FILE}", tokenizer.proto)
    files.write_json(f"{folder}/{CONFIG_FILE}", config)


def load_model(folder: str) -> tuple[HierarchicalNetwork, Tokenizer]:
    try:
        config = files.read_json(f"{folder}/{CONFIG_FILE}")
        check_version(config["format_version"], FORMAT_VERSION, f"{folder}/{CONFIG_FILE}")
        tokenizer = Tokenizer(files.read_bytes(f"{folder}/{TOKENIZER_FILE}"))
        if tokenizer.digest != config["tokenizer_sha256"]:
            raise InputError(
                f"{folder}/{TOKENIZER_FILE} is not the tokenizer that this model was trained with. "
                "Copy the model folder again, whole."
            )
        network = HierarchicalNetwork(NetworkSettings(**config["network"]), len(tokenizer))
        network.load_state_dict(safetensors.torch.load(files.read_bytes(f"{folder}/{WEIGHTS_FILE}")))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a model folder: it needs {WEIGHTS_FILE}, {CONFIG_FILE} and {TOKENIZER_FILE}. "
            "`storycloze path finetune` prints one."
        ) from None
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy the folder again.") from None
    return network.eval(), tokenizer
