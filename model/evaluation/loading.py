"""Any model folder, as a system that scores."""

from dataclasses import replace

from common import files
from common.errors import InputError
from common.job import Job
from common.user_code import MODULES, file_of, is_users, without_folder
from model import folder as networks
from model.evaluation import cross_validation, saved
from model.evaluation.checksums import require_intact
from model.evaluation.scorers import Scorer

NEURAL = "model.evaluation.neural.Neural"


def folder_job(folder: str, device: str, trust_code: bool) -> Job:
    job = _job_for(folder, {"device": device})
    code = copies_of_code(folder, job)
    require_intact(folder)
    return with_code(job, code, trust_code)


def with_code(job: Job, code: dict[str, str], trust_code: bool) -> Job:
    """The job with these Python files of a user's, which nobody has named to be run."""
    if code and not trust_code:
        raise InputError(
            f"The model needs its own Python code, in {' and '.join(code.values())}. If you trust that, "
            "add --trust-code, or trust_code=True."
        )
    return replace(job, settings=job.settings | {"users_files": code})


def fitted_scorer(job: Job) -> Scorer:
    """With what its `fit` stage learned, if it has one."""
    scorer = Scorer(job)
    if "fit" in job.inputs:
        require_learned(job.inputs["fit"])
        saved.restore_learner(job.inputs["fit"], scorer.system)
    return scorer


def require_learned(folder: str) -> None:
    if files.exists(f"{folder}/{saved.SYSTEM_FILE}"):
        return
    if files.exists(f"{folder}/{cross_validation.SCORES_FILE}"):
        raise InputError(f"{folder} does not hold what its system learned. Make that a Learner: see docs/your-own.md.")
    raise InputError(f"{folder} is empty: its system had too few stories with answers to be fitted on.")


def _job_for(folder: str, compute: dict[str, str]) -> Job:
    if files.exists(f"{folder}/{saved.SYSTEM_FILE}"):
        return saved.read_description(folder, compute)
    if not files.exists(folder):
        raise InputError(
            f"{folder} does not exist. A system is given by its name as --system NAME, or to flows.api.load_system."
        )
    if files.exists(f"{folder}/{cross_validation.SCORES_FILE}"):
        require_learned(folder)
    if files.exists(f"{folder}/tokenizer_config.json"):
        raise InputError(
            f"{folder} is a Hugging Face model. Give it as nli.model to the system entailment, "
            "or as lm.model to pretrained-lm."
        )
    if files.exists(f"{folder}/{saved.VALUES_FILE}") or files.exists(f"{folder}/inputs"):
        raise InputError(f"{folder} has no {saved.SYSTEM_FILE}. Copy the model folder again, whole.")
    return Job("", "", {"system": {"name": folder, "scorer": NEURAL}, "compute": compute}, {"finetune": folder})


def copies_of_code(folder: str, job: Job) -> dict[str, str]:
    """The folder's copies of a user's files, by the names that those had."""
    classes = {job.settings["system"]["scorer"]: (folder, saved.CODE_FILE)}
    for network in filter(None, map(job.inputs.get, ("pretrain", "finetune"))):
        classes[networks.architecture_of(network)] = network, networks.CODE_FILE
    copies = {}
    for class_name, (place, file) in classes.items():
        if is_users(class_name):
            copies[file_of(without_folder(class_name))] = f"{place}/{file}"
            modules = (MODULES + name for name in files.listing(f"{place}/{MODULES}") if name.endswith(".py"))
            copies |= {name: f"{place}/{name}" for name in modules}
    return copies
