"""Saves and loads a model folder: a network's weights, its configuration and its tokenizer."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pkgutil import resolve_name

import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from common import files
from common.errors import InputError, check_version
from common.job import Job
from common.settings import settings_of
from common.user_code import STORED, UserFiles, file_of, is_user_class, without_folder
from model.networks.base import Network
from model.networks.users import UsersNetwork
from model.settings import ARCHITECTURES, NetworkSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer
from model.user_code.user_class import UserClass

# A version 1 config lacks some network settings. It still loads correctly, with the defaults for those settings.
FORMAT_VERSION = 2
WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
# Training also saves the weights that had the lowest held-out perplexity, in a separate model folder. In that
# folder, this file records their step, perplexity and SHA-256 hash. Loading checks the weights against this hash,
# because the folder may belong to an unfinished stage, which has no manifest to check them against.
BEST_RECORD_FILE = "heldout.json"


def new_network(settings: NetworkSettings, tokenizer: Tokenizer, trusted: UserFiles | None = None) -> Network:
    """Creates an untrained network. A user-defined class is loaded from the files that `trusted` lists."""
    if is_user_class(settings.architecture):
        settings = replace(settings, architecture=without_folder(settings.architecture))
        return UsersNetwork(settings, len(tokenizer), UserClass(settings.architecture, trusted or {}))
    return resolve_name(ARCHITECTURES[settings.architecture]).create(settings, tokenizer)


def save_weights(folder: str, network: nn.Module) -> None:
    weights = {name: weight.cpu().contiguous().clone() for name, weight in network.state_dict().items()}
    files.write_bytes(f"{folder}/{WEIGHTS_FILE}", safetensors.torch.save(weights))


def _recorded_digest(folder: str) -> str | None:
    if not files.exists(f"{folder}/{BEST_RECORD_FILE}"):
        return None
    with _reading(folder, BEST_RECORD_FILE) as data:
        return json.loads(data)["weights_sha256"]


def load_weights(folder: str, network: nn.Module) -> None:
    """Loads the folder's weights into the network, after checking their names, shapes, values and any recorded hash."""
    recorded = _recorded_digest(folder)
    with _reading(folder, WEIGHTS_FILE) as data:
        if recorded and recorded != hashlib.sha256(data).hexdigest():
            raise ValueError(f"these are not the weights that {BEST_RECORD_FILE} describes")
        weights = safetensors.torch.load(data)
        expected_shapes = {name: weight.shape for name, weight in network.state_dict().items()}
        if expected_shapes != {name: weight.shape for name, weight in weights.items()}:
            raise ValueError(f"its weights do not fit the network that {CONFIG_FILE} describes")
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise ValueError("some of its weights are NaN or infinite")
        network.load_state_dict(weights)


def load_tokenizer(folder: str) -> Tokenizer:
    with _reading(folder, TOKENIZER_FILE) as data:
        if not data:
            raise ValueError("the file is empty")
        return Tokenizer(data)


def save_model(folder: str, network: Network, tokenizer: Tokenizer) -> None:
    config = {
        "format_version": FORMAT_VERSION,
        "network": asdict(network.settings),
        "tokenizer_sha256": tokenizer.digest,
    }
    save_weights(folder, network)
    if isinstance(network, UsersNetwork):
        network.code.save(folder)
    files.write_bytes(f"{folder}/{TOKENIZER_FILE}", tokenizer.proto)
    files.write_json(f"{folder}/{CONFIG_FILE}", config)


def load_model(folder: str, trusted: UserFiles | None = None) -> tuple[Network, Tokenizer]:
    """Loads a network and its tokenizer. A user's class is loaded only from the files that `trusted` lists."""
    with _reading(folder, CONFIG_FILE) as data:
        config = json.loads(data)
        check_version(config["format_version"], FORMAT_VERSION, f"{folder}/{CONFIG_FILE}")
        tokenizer = load_tokenizer(folder)
        if tokenizer.digest != config["tokenizer_sha256"]:
            raise InputError(
                f"{folder}/{TOKENIZER_FILE} is not the tokenizer that this model was trained with. "
                "Copy or download the model again."
            )
        settings = NetworkSettings(**config["network"])
        for name, declared in settings_of(NetworkSettings).items():
            if requirement := declared.unmet_requirement(getattr(settings, name)):
                raise ValueError(f"{name} must be {requirement}")
        file = file_of(settings.architecture)
        is_trusted = any(name in (trusted or {}) for name in (file, STORED + file))
        if is_user_class(settings.architecture) and not is_trusted:
            raise InputError(
                f"{folder} contains the custom network {settings.architecture}, whose stored code is not run "
                f"automatically. To load the model, keep your own copy of {file}, and pass "
                f"--set network.architecture=FOLDER/{settings.architecture}, where FOLDER holds that copy."
            )
        network = new_network(settings, tokenizer, trusted)
    load_weights(folder, network)
    return network.eval(), tokenizer


def architecture_of(folder: str) -> str:
    with _reading(folder, CONFIG_FILE) as data:
        config = json.loads(data)
        check_version(config["format_version"], FORMAT_VERSION, f"{folder}/{CONFIG_FILE}")
        return str(config["network"]["architecture"])


def check(job: Job) -> None:
    """Checks that the job's tokenizer and model folders can be loaded."""
    for input_name, folder in job.inputs.items():
        if input_name == "bpe":
            load_tokenizer(folder)
        else:
            load_model(folder, job.user_files)


@contextmanager
def _reading(folder: str, name: str) -> Iterator[bytes]:
    """Yields the file's bytes. A parsing error within the block is reported as a damaged file."""
    try:
        data = files.read_bytes(f"{folder}/{name}")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise InputError(
            f"{folder} is not a model folder: it has no {name}. Check the path, or copy the whole folder again. "
            "`storycloze path finetune` prints the path of a model folder."
        ) from None
    try:
        yield data
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{folder}/{name} is damaged ({problem}). Copy or download the model again.") from None
