"""Loads any model folder as a system that can score the candidate endings of stories."""

from dataclasses import replace

from common import files
from common.errors import InputError
from common.migrations import reject_unsaved_fit
from common.user_code import STORED, file_of, is_user_class, without_folder
from model.evaluation import saved
from model.evaluation.checksums import COPY_AGAIN, UNFINISHED_FILE, require_intact
from model.evaluation.registry import SystemConfig, SystemSpec, inputs_with_role
from model.evaluation.scorers import Scorer
from model.user_code.copies import read_code_copy


def folder_config(folder: str, device: str, trust_code: bool) -> SystemConfig:
    """Verifies a model folder, and returns the config that loads its system on the given device."""
    config = _read_config(folder)
    config = replace(config, settings=config.settings | {"compute": {"device": device}})
    code = copies_of_code(folder, config)
    require_intact(folder)
    return with_code(config, code, trust_code)


def with_code(config: SystemConfig, code: dict[str, str], trust_code: bool) -> SystemConfig:
    """Adds a stored model's Python files to the config. Raises if it has any and `trust_code` is false."""
    paths = [path for name, location in code.items() for path in _python_files(name, location)]
    if paths and not trust_code:
        raise InputError(
            f"The model needs its own Python code, in {' and '.join(paths)}. If you trust that code, "
            "pass --trust-code (in Python, trust_code=True)."
        )
    return replace(config, user_files=code)


def _python_files(name: str, location: str) -> list[str]:
    if not name.startswith(STORED):
        return [location]
    if not (copy := read_code_copy(location)) or name.removeprefix(STORED) not in copy.code:
        raise InputError(f"{location} has no copy of {name.removeprefix(STORED)}. {COPY_AGAIN}")
    paths = [*copy.code.values(), *(file.place for file in copy.data if file.place.endswith(".py"))]
    return [f"{location}/{path}" for path in paths]


def fitted_scorer(config: SystemConfig) -> Scorer:
    """Returns the scorer. If the system has a `fit` stage, restores what it learned from that stage's output."""
    if "fit" in config.inputs:
        require_learned(config.inputs["fit"])
    scorer = Scorer(config)
    if "fit" in config.inputs:
        saved.restore_learner(config.inputs["fit"], scorer.system)
    return scorer


def require_learned(folder: str) -> None:
    """Raises an InputError unless the output of a `fit` stage holds a fitted system that can be loaded."""
    if files.exists(f"{folder}/{saved.SYSTEM_FILE}"):
        return
    reject_unsaved_fit(folder)
    raise InputError(f"{folder} is empty: its system had too few stories with answers to be fitted on.")


def _read_config(folder: str) -> SystemConfig:
    if files.exists(f"{folder}/{UNFINISHED_FILE}"):
        raise InputError(f"The export to {folder} was interrupted. Run the same `storycloze export` command again.")
    if files.exists(f"{folder}/{saved.SYSTEM_FILE}"):
        return saved.read_description(folder)
    if not files.exists(folder):
        raise InputError(
            f"{folder} does not exist. To load a system by name, use --system NAME or storycloze.load_system."
        )
    reject_unsaved_fit(folder)
    if files.exists(f"{folder}/tokenizer_config.json"):
        raise InputError(f"{folder} is a Hugging Face model. Pass it as the system hf:{folder}.")
    if files.exists(f"{folder}/{saved.VALUES_FILE}") or files.exists(f"{folder}/inputs"):
        raise InputError(f"{folder} has no {saved.SYSTEM_FILE}. {COPY_AGAIN}")
    return SystemConfig(system=SystemSpec(folder, "neural"), inputs={"finetune": folder})


def copies_of_code(folder: str, config: SystemConfig) -> dict[str, str]:
    """Maps the Python file of each user-defined class in the system to the folder that holds a copy of it."""
    folders = {config.system.scorer: folder}
    for network_folder in inputs_with_role(config.inputs, ("pretrain", "finetune")).values():
        from model.folder import architecture_of  # It imports torch, which only a system with a network needs.

        folders[architecture_of(network_folder)] = network_folder
    return {STORED + file_of(without_folder(name)): path for name, path in folders.items() if is_user_class(name)}
