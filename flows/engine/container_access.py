"""Decides which of the host's files and environment variables a training container gets.

Files are mounted at their host paths, and the container has the same home and working folders as the process that
starts it. A path therefore means the same file inside the container and outside it.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common import files
from common.events import events_path
from common.job import Job
from common.options import variables_in
from common.stopping import IN_CONTAINER
from model.pretrained.hub import hub_models

# Prefixes of the environment variables that are passed to the container. The variables for training are always passed.
# The variables for storage are passed only if the store is remote.
_TRAINING_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GLOO_", "HF_", "NCCL_", "PYTORCH_", "TORCH_")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_STORE_VARIABLES = ("AWS_", "FSSPEC_", "GCSFS_", "GOOGLE_", "STORAGE_EMULATOR_HOST", "NO_GCE_CHECK", *_PROXY_VARIABLES)
_STORE_CONFIGURATION = (".aws", ".config/fsspec", ".config/gcloud/application_default_credentials.json")


@dataclass(frozen=True)
class UserData:
    """The files and folders that a user's network opens, as absolute paths."""

    read: Sequence[str] = ()
    written: Sequence[str] = ()


@dataclass(frozen=True)
class Access:
    readable: set[str]
    writable: set[str]
    environment: dict[str, str]


def access_for(job: Job, job_path: str, user_data: UserData) -> Access:
    """Returns what the job needs. A store's credentials are included only if one of the job's folders is remote."""
    folders = list(filter(None, [*job.inputs.values(), job.output]))
    readable = {job_path, *job.user_files.values(), *user_data.read, *filter(files.is_local, folders)}
    writable = {events_path(job_path), *user_data.written}
    if job.output and files.is_local(job.output):
        writable.add(job.output)

    environment = _variables(_TRAINING_VARIABLES)
    environment |= {name: os.environ[name] for name in _secret_variables(job) if name in os.environ}
    if not all(map(files.is_local, folders)):
        store_variables = _variables(_STORE_VARIABLES)
        environment |= store_variables
        # Variables such as AWS_CA_BUNDLE and GOOGLE_APPLICATION_CREDENTIALS name a file.
        readable |= {os.path.abspath(value) for value in store_variables.values() if os.path.isfile(value)}
        readable |= {str(path) for name in _STORE_CONFIGURATION if (path := Path.home() / name).exists()}
    for model in (model for part in (job, *job.subjobs) for model in hub_models(part.settings)):
        folder = model.folder().absolute()
        if not model.is_folder:
            # Mounts the host's Hugging Face cache. The model's name then resolves to the commit that is in the stage's
            # cache key, and nothing is downloaded.
            folder = folder.parents[2]  # From CACHE/models--NAME/snapshots/COMMIT to CACHE.
            environment |= {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}
        readable.add(str(folder))
    environment |= {
        "HOME": str(Path.home()),
        "USER": "storycloze",  # torch needs a user name, and the image has none for the host's user id.
        "XDG_CACHE_HOME": "/tmp/cache",  # ~/.cache is owned by root if anything is mounted below it.
        IN_CONTAINER: "1",
    }
    return Access(readable - writable, writable, environment)


def _variables(prefixes: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def _secret_variables(job: Job) -> list[str]:
    """Returns each NAME for which a network option is `env:NAME`, in the settings or an input model's config.json."""
    options = [part.settings.get("network", {}) for part in (job, *job.subjobs)]
    configs = (f"{folder}/config.json" for folder in job.inputs.values() if job.user_files)
    return variables_in([*options, *map(files.read_json, filter(files.exists, configs))])
