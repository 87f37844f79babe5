"""Loads any model folder as a system that scores."""

from dataclasses import replace

from common import files
from common.errors import InputError
from common.user_code import STORED, file_of, is_user_class, without_folder
from model import folder as networks
from model.evaluation import cross_validation, saved
from model.evaluation.checksums import UNFINISHED_FILE, require_intact
from model.evaluation.registry import SystemConfig, SystemSpec
from model.evaluation.scorers import Scorer
from model.user_code.copies import read_code_copy


def folder_config(folder: str, device: str, trust_code: bool) -> SystemConfig:
    config = _read_config(folder)
    config = replace(config, settings=config.settings | {"compute": {"device": device}})
    code = copies_of_code(folder, config)
    require_intact(folder)
    return with_code(config, code, trust_code)


def with_code(config: SystemConfig, code: dict[str, str], trust_code: bool) -> SystemConfig:
    """Adds a stored model's own Python files, which are run only if the user trusts them."""
    paths = [path for name, location in code.items() for path in _python_files(name, location)]
    if paths and not trust_code:
        raise InputError(
            f"The model needs its own Python code, in {' and '.join(paths)}. If you trust that, "
            "add --trust-code, or trust_code=True."
        )
    return replace(config, user_files=code)


def _python_files(name: str, location: str) -> list[str]:
    if not name.startswith(STORED):
        return [location]
    if not (copy := read_code_copy(location)) or name.removeprefix(STORED) not in copy.code:
        raise InputError(f"{location} has no copy of {name.removeprefix(STORED)}. Copy the model folder again, whole.")
    places = [*copy.code.values(), *(file.place for file in copy.data if file.place.endswith(".py"))]
    return [f"{location}/{place}" for place in places]


def fitted_scorer(config: SystemConfig) -> Scorer:
    """Returns the scorer, with what its `fit` stage learned if it has one."""
    if "fit" in config.inputs:
        require_learned(config.inputs["fit"])
    scorer = Scorer(config)
    if "fit" in config.inputs:
        saved.restore_learner(config.inputs["fit"], scorer.system)
    return scorer


def require_learned(folder: str) -> None:
    if files.exists(f"{folder}/{saved.SYSTEM_FILE}"):
        return
    if files.exists(f"{folder}/{cross_validation.SCORES_FILE}"):
        raise InputError(f"{folder} does not hold what its system learned. Make that a Learner: see docs/your-own.md.")
    raise InputError(f"{folder} is empty: its system had too few stories with answers to be fitted on.")


def _read_config(folder: str) -> SystemConfig:
    if files.exists(f"{folder}/{UNFINISHED_FILE}"):
        raise InputError(f"The export to {folder} was interrupted. Run the same `storycloze export` command again.")
    if files.exists(f"{folder}/{saved.SYSTEM_FILE}"):
        return saved.read_description(folder)
    if not files.exists(folder):
        raise InputError(
            f"{folder} does not exist. A system is given by its name as --system NAME, or to storycloze.load_system."
        )
    if files.exists(f"{folder}/{cross_validation.SCORES_FILE}"):
        require_learned(folder)
    if files.exists(f"{folder}/tokenizer_config.json"):
        raise InputError(f"{folder} is a Hugging Face model. Give it as the system hf:{folder}.")
    if files.exists(f"{folder}/{saved.VALUES_FILE}") or files.exists(f"{folder}/inputs"):
        raise InputError(f"{folder} has no {saved.SYSTEM_FILE}. Copy the model folder again, whole.")
    return SystemConfig(system=SystemSpec(folder, "neural"), inputs={"finetune": folder})


def copies_of_code(folder: str, config: SystemConfig) -> dict[str, str]:
    """Returns the folders that hold a copy of each of the system's user classes, as `UserFiles`."""
    folders = {config.system.scorer: folder}
    for network in filter(None, map(config.inputs.get, ("pretrain", "finetune"))):
        folders[networks.architecture_of(network)] = network
    return {STORED + file_of(without_folder(name)): place for name, place in folders.items() if is_user_class(name)}
