"""The folder of a system that is not just a network: its class, its settings, what it learned and what it reads.

Nothing in it is a pickle. Arrays are safetensors, and the rest is JSON.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from common import files
from common.errors import InputError, check_version
from common.job import Job
from common.redaction import redact, redacted
from common.user_code import MODULES, file_of, is_users, read_modules, without_folder
from model.evaluation.system import Learner

FORMAT_VERSION = 1
SYSTEM_FILE, VALUES_FILE, ARRAYS_FILE = "system.json", "learned.json", "learned.safetensors"
# A copy of the file that holds a user's own class.
CODE_FILE = "scorer.py"
# The stages whose outputs are models, and so are copied in. The others hold text or cases.
MODEL_INPUTS = ("bpe", "pretrain", "finetune", "tune", "vectors")
# A setting that names a pretrained model or a file starts so if the folder has its own copy of that.
HERE = "{folder}/"

Sections = dict[str, dict[str, Any]]


def describe_system(folder: str, scorer: str, sections: Sections, inputs: dict[str, str], **declared: Any) -> None:
    """`inputs` are paths within the folder."""
    system = {"name": scorer.rpartition(".")[2], **declared, "scorer": without_folder(scorer)}
    description = {"format_version": FORMAT_VERSION, "settings": {**sections, "system": system}, "inputs": inputs}
    files.write_json(f"{folder}/{SYSTEM_FILE}", redacted(description))


def read_description(folder: str, compute: dict[str, Any]) -> Job:
    """A job for the folder's system. It trusts no file yet."""
    url = f"{folder}/{SYSTEM_FILE}"
    try:
        description = files.read_json(url)
        check_version(description["format_version"], FORMAT_VERSION, url)
        settings = {**description["settings"], "compute": compute, "users_files": {}}
        inputs = {role: f"{folder}/{path}".removesuffix("/.") for role, path in description["inputs"].items()}
        if not settings["system"].keys() >= {"name", "scorer"}:
            raise ValueError("it names no system")
        for values in settings.values():
            if values.get("model", "").startswith(HERE):
                values["model"] = values["model"].replace(HERE, f"{folder}/", 1)
                if not files.exists(values["model"]):
                    raise ValueError(f"{values['model']} is missing")
        for name, value in (options := settings["system"].get("options", {})).items():
            if isinstance(value, str) and value.startswith(HERE):
                options[name] = value.replace(HERE, f"{folder}/", 1)
        if settings["system"].get("fitted_on"):
            inputs["fit"] = folder
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(url, error) from None
    return Job("", "", settings, inputs)


def save_learner(job: Job, learner: Learner) -> None:
    """Into the job's folder."""
    _save_learned(job.output, learner)
    save_system(job, job.output)


def save_system(job: Job, folder: str) -> None:
    """All of the job's system but what it learned. The description is written last."""
    declared = dict(job.settings["system"])
    scorer = declared.pop("scorer")
    save_code(job, folder)
    inputs = {role: f"inputs/{role}" for role in job.inputs if role in MODEL_INPUTS}
    for role, path in inputs.items():
        for name in files.listing(job.inputs[role]):
            if name.startswith(MODULES) or ("/" not in name and name != "manifest.json"):
                files.write_bytes(f"{folder}/{path}/{name}", files.read_bytes(f"{job.inputs[role]}/{name}"))
    # Where it ran, and where the user's files lay, are no part of it.
    sections = {name: values for name, values in job.settings.items() if name not in ("compute", "users_files")}
    describe_system(folder, scorer, sections, inputs, **declared)


def save_code(job: Job, folder: str) -> None:
    """A copy of a user's scorer and its modules, as they are when they make a result."""
    if is_users(scorer := job.settings["system"]["scorer"]):
        source = files.read_bytes(job.users_files[file_of(without_folder(scorer))])
        for name, content in {CODE_FILE: source, **read_modules(job.users_files)}.items():
            files.write_bytes(f"{folder}/{name}", content)


def _save_learned(folder: str, learner: Learner) -> None:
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
    """A Counter would come back as a plain dictionary, a tuple as a list, and a number's key as text."""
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
