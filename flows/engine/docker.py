"""Runs a training job in the GPU image, through the Docker SDK."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from common import files
from common.errors import InputError
from common.events import events_path
from common.extras import requirements
from common.job import Job
from common.options import variables_in
from common.stopping import GRACE_SECONDS
from common.versions import versions_of
from flows.store.digests import digest_of
from model.pretrained.hub import hub_models

IMAGE_PACKAGES = ("common", "model", *requirements("network"))
# NCCL passes tensors through shared memory, of which Docker gives only 64 MB.
SHARED_MEMORY = "8g"
HOME = "/tmp"
_TRAINING_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GLOO_", "HF_", "NCCL_", "PYTORCH_", "TORCH_")
_STORE_VARIABLES = ("AWS_", "FSSPEC_", "GCSFS_", "GOOGLE_", "STORAGE_EMULATOR_HOST", "NO_GCE_CHECK")
_CREDENTIAL_FILES = (".aws", ".config/gcloud/application_default_credentials.json")


class Container:
    def __init__(self, container: Any) -> None:
        self._container = container

    def lines(self) -> Iterator[str]:
        rest = b""
        for chunk in self._container.logs(stream=True, follow=True):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
        if rest:
            yield rest.decode(errors="replace")

    def wait(self) -> int:
        return self._container.wait()["StatusCode"]

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        with suppress(OSError):  # The SDK's errors are OSErrors. The container may be gone already.
            self._container.stop(timeout=int(grace))


def job_for_image(job: Job) -> Job:
    compute = job.settings["compute"]
    # In the image, `auto` would silently fall back to the CPU.
    compute = compute | {"device": "cpu" if compute["device"] == "cpu" else "cuda"}
    return replace(job, settings=job.settings | {"compute": compute}, versions=versions_of(IMAGE_PACKAGES))


@contextmanager
def run_container(image: str, job: Job, path: str) -> Iterator[Container]:
    """Runs the job whose JSON is at that path."""
    client = _client(image)
    import docker

    compute = job.settings["compute"]
    on_gpu = compute["device"] != "cpu"
    name = f"storycloze-{digest_of([job.function, job.output or os.getpid(), compute['torchrun']])[:16]}"
    with closing(client):
        with suppress(docker.errors.NotFound):
            _end(client.containers.get(name))  # A launcher that was killed left it running.
        container = client.containers.create(
            image,
            ["python", "-m", "model.training.launch", path],
            name=name,
            init=True,
            shm_size=SHARED_MEMORY,
            network_mode="host" if compute["torchrun"] else None,
            device_requests=[docker.types.DeviceRequest(count=-1, capabilities=[["gpu"]])] if on_gpu else [],
            **_user_options(client),
            **_access_options(job, path),
        )
        try:
            _start(container, on_gpu)
            yield Container(container)
        finally:
            _end(container)


def _client(image: str) -> Any:
    try:
        from docker.client import DockerClient
        from docker.errors import DockerException, ImageNotFound
    except ImportError:
        raise InputError("Training in Docker needs an extra. Install storycloze with [docker].") from None
    try:
        client = DockerClient.from_env()
        client.images.get(image)
    except ImageNotFound:
        raise InputError(f"Docker has no image {image}. Build it with `make train-image`, or pull it.") from None
    except (DockerException, OSError) as error:
        raise InputError(
            f"No Docker engine answers ({error}). Start Docker, check DOCKER_HOST and that you may use it, "
            "or train without --image."
        ) from None
    return client


def _start(container: Any, on_gpu: bool) -> None:
    try:
        container.start()
    except OSError as error:
        if on_gpu and any(word in str(error).lower() for word in ("gpu", "nvidia")):
            raise InputError(
                "Docker cannot give the container a GPU. Install the NVIDIA driver and Container Toolkit, "
                f"or set compute.device=cpu. Docker said: {getattr(error, 'explanation', error)}"
            ) from None
        raise


def _end(container: Any) -> None:
    Container(container).stop()
    with suppress(OSError):
        container.remove(force=True)


def _user_options(client: Any) -> dict[str, str]:
    """Returns the options with which the container's process is, to the host's files, the user who launched it."""
    modes = client.info().get("SecurityOptions") or []
    if "name=rootless" in modes:  # There, root in a container is the user who runs the engine.
        return {"user": "0:0"}
    options = {"user": f"{os.getuid()}:{os.getgid()}"}
    return options | {"userns_mode": "host"} if "name=userns" in modes else options


def _access_options(job: Job, job_path: str) -> dict[str, Any]:
    """Returns the mounts and the environment. A store's credentials go in only if some folder is remote."""
    from docker.types import Mount

    folders = list(filter(None, [*job.inputs.values(), job.output]))
    writable = [events_path(job_path), *filter(files.is_local, filter(None, [job.output]))]
    # By its path on the host, each one's path in the container.
    readable = {
        path: path for path in [job_path, *writable, *job.user_files.values(), *filter(files.is_local, folders)]
    }
    environment = _variables(_TRAINING_VARIABLES)
    environment |= {"HOME": HOME, "USER": "storycloze"}  # torch asks for the name of a user that the image lacks.
    environment |= {name: os.environ[name] for name in _secret_variables(job) if name in os.environ}
    if not all(map(files.is_local, folders)):
        environment |= _variables(_STORE_VARIABLES)
        readable |= {str(path): f"{HOME}/{name}" for name in _CREDENTIAL_FILES if (path := Path.home() / name).exists()}
        if key := environment.get("GOOGLE_APPLICATION_CREDENTIALS"):
            readable[os.path.abspath(key)] = environment["GOOGLE_APPLICATION_CREDENTIALS"] = "/run/google-key.json"
    for model in (model for part in (job, *job.subjobs) for model in hub_models(part.settings)):
        folder = model.folder().absolute()
        if not model.is_folder:
            # With the launcher's cache, a name means the commit that is in the key, and nothing is downloaded again.
            folder = folder.parents[2]
            environment |= {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}
        readable[str(folder)] = str(folder)
    mounts = [Mount(target, source, "bind", read_only=source not in writable) for source, target in readable.items()]
    # A model's folder may be given by a relative path.
    return {"mounts": mounts, "environment": environment, "working_dir": os.getcwd()}


def _variables(prefixes: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def _secret_variables(job: Job) -> list[str]:
    """Returns the variables that a network's options name as `env:NAME`, in the settings or in a model's folder."""
    options = [part.settings.get("network", {}) for part in (job, *job.subjobs)]
    configs = (f"{folder}/config.json" for folder in job.inputs.values() if job.user_files)
    return variables_in([*options, *map(files.read_json, filter(files.exists, configs))])
