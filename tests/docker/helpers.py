import json
from pathlib import Path

from tests.helpers import wait_for

TRAIN_IMAGE, WORKER_IMAGE = "storycloze-train", "storycloze-worker"
CPU = "compute.device=cpu"


def containers_of(engine, store, **options):
    """The training containers that write to a local store."""
    return [
        container
        for container in engine.containers.list(ignore_removed=True, **options)
        if any(mount["RW"] and Path(mount["Source"]).is_relative_to(store) for mount in container.attrs["Mounts"])
    ]


def wait_until_stopped(engine, store):
    wait_for(lambda: not containers_of(engine, store), 90)


def outputs(filesystem, store):
    """The size and hash of each output in a store that holds one run, by stage."""
    manifests = (json.loads(filesystem.cat_file(path)) for path in filesystem.glob(f"{store}/*/*/manifest.json"))
    return {manifest["stage"]: manifest["files"] for manifest in manifests}
