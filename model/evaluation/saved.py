"""Saves and loads a system's folder. A folder that holds only a trained network is handled by `model.folder`.

The folder holds the system's class name, settings, learned values and input models. Arrays are stored as safetensors
and everything else as JSON, so nothing is unpickled.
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
from model.evaluation.registry import MODEL_INPUTS, SystemConfig, SystemSpec, inputs_with_role
from model.evaluation.system import Learner
from model.user_code.copies import read_code_copy, transfer

SYSTEM_FILE = "system.json"
VALUES_FILE = "learned.json"
ARRAYS_FILE = "learned.safetensors"
# A setting's value starts with this placeholder if it points to a model or file that was copied into the folder.
HERE = "{folder}/"


def write_description(folder: str, config: SystemConfig) -> None:
    """Writes `system.json`. The paths in `config.inputs` must be relative to the folder."""
    options = storable_options(config.system.name, config.system.options)
    system = replace(config.system, scorer=without_folder(config.system.scorer), options=options)
    settings = {name: values for name, values in config.settings.items() if name != "compute"}
    description = {"system": system.to_json(), "settings": redacted(settings), "inputs": config.inputs}
    files.write_json(f"{folder}/{SYSTEM_FILE}", {"format_version": SYSTEM_VERSION, **description})


def read_description(folder: str) -> SystemConfig:
    """Reads `system.json`, and resolves its relative paths against the folder."""
    url = f"{folder}/{SYSTEM_FILE}"

    def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
        copied_paths = {
            name: value for name, value in values.items() if isinstance(value, str) and value.startswith(HERE)
        }
        return values | {name: value.replace(HERE, f"{folder}/", 1) for name, value in copied_paths.items()}

    try:
        description = upgrade_system(files.read_json(url), url)
        system = SystemSpec(**description["system"])
        system = replace(system, options=with_absolute_paths(system.options))
        settings = {name: with_absolute_paths(values) for name, values in description["settings"].items()}
        inputs = {stage: f"{folder}/{path}".removesuffix("/.") for stage, path in description["inputs"].items()}
        for model in (values.get("model", "") for values in settings.values()):
            if model.startswith(f"{folder}/") and not files.exists(model):
                raise ValueError(f"{model} is missing")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(url, error) from None
    if system.fitted_on:
        inputs["fit"] = folder
    return SystemConfig(system=system, settings=settings, inputs=inputs)


def save_system(folder: str, config: SystemConfig, self_contained: bool = False) -> None:
    """Copies the system's input models and writes `system.json`. Save the code of a user's scorer before this call."""
    inputs = {stage: f"inputs/{stage}" for stage in inputs_with_role(config.inputs, MODEL_INPUTS)}
    for stage, path in inputs.items():
        source = config.inputs[stage]
        target = f"{folder}/{path}"
        for name in files.listing(source):
            if "/" not in name and name != "manifest.json":
                files.write_bytes(f"{target}/{name}", files.read_bytes(f"{source}/{name}"))
        if copy := read_code_copy(source):
            transfer(copy, source, target, self_contained)
    # Replace each file path in the options with the path of its copy. The original would reveal private folder names.
    copy = read_code_copy(folder)
    options = map_options(config.system.options, copy.options.get) if copy else config.system.options
    write_description(folder, replace(config, system=replace(config.system, options=options), inputs=inputs))


def save_learned(folder: str, learner: Learner) -> None:
    """Writes `learner.learned`: numpy arrays as safetensors, and all other values as JSON."""
    if not isinstance(learned := getattr(learner, "learned", None), dict):
        raise InputError("A Learner's fit must set `self.learned` to a dictionary")
    arrays = {name: np.array(value, order="C") for name, value in learned.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in learned.items() if name not in arrays}
    for name, value in values.items():
        if not _survives_json(value):
            raise InputError(
                f"`self.learned[{name!r}]` cannot be stored: it is a {type(value).__name__}. Use a numpy array, or "
                "numbers, strings, lists and plain dictionaries with string keys. Convert any Counter or tuple first"
            )
    files.write_bytes(f"{folder}/{ARRAYS_FILE}", safetensors.numpy.save(arrays))
    files.write_bytes(
        f"{folder}/{VALUES_FILE}", json.dumps({"note": redact(str(learner.note)), "learned": values}).encode()
    )


def _survives_json(value: Any) -> bool:
    """Returns whether JSON preserves the value. A Counter, a tuple or a numeric key would change type."""
    if type(value) is dict:
        return all(type(key) is str and _survives_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_survives_json, value))
    return isinstance(value, str | int | float | None)


def restore_learner(folder: str, learner: Learner) -> None:
    try:
        stored = files.read_json(f"{folder}/{VALUES_FILE}")
        arrays = safetensors.numpy.load(files.read_bytes(f"{folder}/{ARRAYS_FILE}"))
        learner.note = stored["note"]
        learner.learned = stored["learned"] | arrays
    except (FileNotFoundError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, error) from None


def _damaged(url: str, error: Exception) -> InputError:
    return InputError(f"{url} is damaged ({type(error).__name__}: {error}). Copy or download the model folder again.")
