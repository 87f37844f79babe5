"""Runs a training job in the GPU image, through the Docker SDK."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from common.errors import InputError
from common.extras import requirements
from common.job import Job
from common.stopping import GRACE_SECONDS
from common.versions import versions_of
from flows.engine.container_access import Access
from flows.store.digests import digest_of
from model.settings import ComputeSettings

IMAGE_PACKAGES = ("common", "model", *requirements("network"))
# Larger than Docker's default of 64 MB, because NCCL passes tensors through shared memory.
SHARED_MEMORY = "8g"


class Container:
    def __init__(self, container: Any) -> None:
        self._container = container

    def lines(self) -> Iterator[str]:
        unfinished_line = b""
        for chunk in self._container.logs(stream=True, follow=True):
            *lines, unfinished_line = (unfinished_line + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
        if unfinished_line:
            yield unfinished_line.decode(errors="replace")

    def wait(self) -> int:
        return self._container.wait()["StatusCode"]

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        with suppress(OSError):  # The SDK's errors are OSErrors. The container may be gone already.
            self._container.stop(timeout=int(grace))


def job_for_image(job: Job) -> Job:
    """Returns the job with an explicit device, and with the package versions that the image must have."""
    # Replace `auto` with `cuda`, because in the image `auto` would silently fall back to the CPU.
    device = "cpu" if job.section("compute", ComputeSettings).device == "cpu" else "cuda"
    compute = job.settings["compute"] | {"device": device}
    return replace(job, settings=job.settings | {"compute": compute}, versions=versions_of(IMAGE_PACKAGES))


@contextmanager
def run_container(image: str, job: Job, path: str, access: Access) -> Iterator[Container]:
    """Runs the job, whose JSON file is at `path`. The container stops when the block or this process ends."""
    client = _client(image)
    import docker

    compute = job.section("compute", ComputeSettings)
    on_gpu = compute.device != "cpu"
    name = f"storycloze-{digest_of([job.function, job.output or os.getpid(), compute.torchrun])[:16]}"
    with closing(client):
        with suppress(docker.errors.NotFound):
            # Remove any container that a killed run left behind, because it may still be writing a checkpoint.
            _stop_and_remove(client.containers.get(name))
        container = client.containers.create(
            image,
            ["python", "-m", "model.training.launch", path],
            name=name,
            init=True,
            shm_size=SHARED_MEMORY,
            stdin_open=True,
            # The container reaches the store and torchrun's peers at the same addresses as the host, even on loopback.
            network_mode="host",
            device_requests=[docker.types.DeviceRequest(count=-1, capabilities=[["gpu"]])] if on_gpu else [],
            **_user_options(client),
            **_access_options(access),
        )
        try:
            # The job stops when its standard input closes. Docker closes that input when this socket disconnects, which
            # happens even if this process is killed.
            with closing(container.attach_socket(params={"stdin": 1, "stream": 1})):
                _start(container, on_gpu)
                yield Container(container)
        finally:
            _stop_and_remove(container)


def _client(image: str) -> Any:
    try:
        from docker.client import DockerClient
        from docker.errors import DockerException, ImageNotFound
    except ImportError:
        raise InputError("Training in Docker needs the Docker SDK. Install storycloze with [docker].") from None
    try:
        client = DockerClient.from_env()
        client.images.get(image)
    except ImageNotFound:
        raise InputError(f"Docker has no image {image}. Build it with `make train-image`, or pull it.") from None
    except (DockerException, OSError) as error:
        raise InputError(
            f"Cannot connect to the Docker engine ({error}). Start Docker, check DOCKER_HOST and your permissions, "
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
                f"or set compute.device=cpu. Docker's error: {getattr(error, 'explanation', error)}"
            ) from None
        raise


def _stop_and_remove(container: Any) -> None:
    Container(container).stop()
    with suppress(OSError):
        container.remove(force=True)


def _user_options(client: Any) -> dict[str, str]:
    """Returns the options with which the files that the container writes belong to the user who launched it."""
    modes = client.info().get("SecurityOptions") or []
    if "name=rootless" in modes:  # In rootless mode, the container's root is the user who runs the engine.
        return {"user": "0:0"}
    options = {"user": f"{os.getuid()}:{os.getgid()}"}
    return options | {"userns_mode": "host"} if "name=userns" in modes else options


def _access_options(access: Access) -> dict[str, Any]:
    from docker.types import Mount

    paths = sorted(access.readable | access.writable)
    home = access.environment["HOME"]
    return {
        "mounts": [Mount(path, path, "bind", read_only=path in access.readable) for path in paths],
        # The home folder is a tmpfs, because libraries write to it. It needs `exec`, because Triton loads compiled code
        # from that folder.
        "tmpfs": {} if home in ("/", "/tmp", *paths) else {home: "exec,mode=1777"},
        "environment": access.environment,
        "working_dir": os.getcwd(),
    }
