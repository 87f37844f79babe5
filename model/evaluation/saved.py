"""The folder of a system that is not just a network: its class, its settings, what it learned and what it reads.

Nothing in it is a pickle. Arrays are safetensors, and the rest is JSON.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from common import files
from common.errors import InputError
from common.migrations import SYSTEM_VERSION, upgrade_system
from common.options import map_options
from common.redaction import redact, redacted, storable_options
from common.user_code import without_folder
from model.evaluation.registry import MODEL_INPUTS, SystemConfig, SystemSpec
from model.evaluation.system import Learner
from model.user_code.copies import read_code_copy, transfer

SYSTEM_FILE, VALUES_FILE, ARRAYS_FILE = "system.json", "learned.json", "learned.safetensors"
# The prefix of a setting whose pretrained model or file has a copy in the folder.
HERE = "{folder}/"


def write_description(folder: str, config: SystemConfig) -> None:
    """Writes `system.json`. The config's inputs are paths within the folder."""
    options = storable_options(config.system.name, config.system.options)
    system = replace(config.system, scorer=without_folder(config.system.scorer), options=options)
    settings = {name: values for name, values in config.settings.items() if name != "compute"}
    description = {"system": system.to_json(), "settings": redacted(settings), "inputs": config.inputs}
    files.write_json(f"{folder}/{SYSTEM_FILE}", {"format_version": SYSTEM_VERSION, **description})


def read_description(folder: str) -> SystemConfig:
    url = f"{folder}/{SYSTEM_FILE}"

    def resolved(values: dict[str, Any]) -> dict[str, Any]:
        copies = {name: value for name, value in values.items() if isinstance(value, str) and value.startswith(HERE)}
        return values | {name: value.replace(HERE, f"{folder}/", 1) for name, value in copies.items()}

    try:
        description = upgrade_system(files.read_json(url), url)
        system = SystemSpec(**description["system"])
        system = replace(system, options=resolved(system.options))
        settings = {name: resolved(values) for name, values in description["settings"].items()}
        inputs = {role: f"{folder}/{path}".removesuffix("/.") for role, path in description["inputs"].items()}
        for model in (values.get("model", "") for values in settings.values()):
            if model.startswith(f"{folder}/") and not files.exists(model):
                raise ValueError(f"{model} is missing")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(url, error) from None
    return SystemConfig(system=system, settings=settings, inputs=inputs | ({"fit": folder} if system.fitted_on else {}))


def save_system(folder: str, config: SystemConfig, self_contained: bool = False) -> None:
    """Copies the models that the system reads, and then writes its description. Any scorer's code is there already."""
    inputs = {role: f"inputs/{role}" for role in config.inputs if role in MODEL_INPUTS}
    for role, path in inputs.items():
        source, target = config.inputs[role], f"{folder}/{path}"
        for name in files.listing(source):
            if "/" not in name and name != "manifest.json":
                files.write_bytes(f"{target}/{name}", files.read_bytes(f"{source}/{name}"))
        if copy := read_code_copy(source):
            transfer(copy, source, target, self_contained)
    # An absolute path among the options would tell others of the user's folders, and the copy replaces it anyway.
    copy = read_code_copy(folder)
    options = map_options(config.system.options, copy.options.get) if copy else config.system.options
    write_description(folder, replace(config, system=replace(config.system, options=options), inputs=inputs))


def save_learned(folder: str, learner: Learner) -> None:
    if not isinstance(learned := getattr(learner, "learned", None), dict):
        raise InputError("A Learner's fit must set `self.learned` to a dictionary")
    arrays = {name: np.array(value, order="C") for name, value in learned.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in learned.items() if name not in arrays}
    for name, value in values.items():
        if not _survives_json(value):
            raise InputError(
                f"`self.learned[{name!r}]` cannot be stored as it is, a {type(value).__name__}. Make it a numpy array, "
                "or of numbers, texts, lists and plain dictionaries with text keys; a Counter or a tuple is neither"
            )
    files.write_bytes(f"{folder}/{ARRAYS_FILE}", safetensors.numpy.save(arrays))
    files.write_bytes(
        f"{folder}/{VALUES_FILE}", json.dumps({"note": redact(str(learner.note)), "learned": values}).encode()
    )


def _survives_json(value: Any) -> bool:
    """Returns False for a Counter, a tuple or a number as a key, each of which would come back as another type."""
    if type(value) is dict:
        return all(type(key) is str and _survives_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_survives_json, value))
    return isinstance(value, str | int | float | None)


def restore_learner(folder: str, learner: Learner) -> None:
    try:
        stored = files.read_json(f"{folder}/{VALUES_FILE}")
        arrays = safetensors.numpy.load(files.read_bytes(f"{folder}/{ARRAYS_FILE}"))
        learner.note, learner.learned = stored["note"], stored["learned"] | arrays
    except (FileNotFoundError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, error) from None


def _damaged(url: str, error: Exception) -> InputError:
    return InputError(f"{url} is damaged ({type(error).__name__}: {error}). Copy the model folder again, whole.")
