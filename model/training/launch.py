"""Runs a training job as `common.worker` does, under torchrun if there are several GPUs or processes."""

import os
import sys
from types import SimpleNamespace

import torch

from common import files, worker
from model.settings import ComputeSettings


def main(job_url: str) -> None:
    # Read loosely: in an image of another version, the worker must get as far as saying so.
    compute = SimpleNamespace(**{**vars(ComputeSettings()), **files.read_json(job_url)["settings"].get("compute", {})})
    processes = compute.processes or (torch.cuda.device_count() if compute.device != "cpu" else 1)
    if processes <= 1 and not compute.torchrun:
        worker.main(job_url)
    if not compute.torchrun and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    placement = compute.torchrun or (
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={max(processes, 1)}", *placement]
    os.execv(sys.executable, [sys.executable, *torchrun, "-m", "common.worker", job_url])


if __name__ == "__main__":
    main(sys.argv[1])
