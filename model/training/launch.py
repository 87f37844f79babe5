"""Runs a training job through `common.worker`: directly for one process, and under torchrun for several."""

import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from typing import NoReturn

import psutil
import torch

from common import files, worker
from common.errors import InputError, serialize_error
from common.events import emit, open_channel
from common.job import Job
from common.stopping import IN_CONTAINER, STOP_SIGNALS, stop_when_stdin_closes
from model.settings import ComputeSettings

ONE_MACHINE = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
# torchrun starts each rank with these arguments, followed by the launcher's process id and the job's URL.
RANK_COMMAND = ("-m", "model.training.launch", "as-rank")
_BAD_OPTION_ERRORS = (SystemExit, ValueError, AssertionError)
# By the shell's convention, a process that is killed by signal N has the exit status 128 + N.
_SIGNAL_EXIT_BASE = 128


def main(job_url: str) -> NoReturn:
    if os.environ.get(IN_CONTAINER):
        stop_when_stdin_closes()
    # The settings are not validated here, so that a job from another version reaches the worker's version check.
    job_settings = files.read_json(job_url)["settings"].get("compute", {})
    compute = SimpleNamespace(**{**vars(ComputeSettings()), **job_settings})
    on_gpu = compute.device != "cpu" and torch.cuda.is_available()
    processes = compute.processes or (torch.cuda.device_count() if on_gpu else 1)
    if processes == 1 and not compute.torchrun:
        worker.main(job_url)
    open_channel(job_url)
    if not compute.torchrun and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    options = [f"--nproc-per-node={processes}", *(compute.torchrun or ONE_MACHINE)]
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, _forward_stop_signal)
    # Run torchrun in a background thread. In the main thread, it would handle the signals itself, and kill any rank
    # that takes over 30 s to write its checkpoint.
    torchrun_result = ThreadPoolExecutor(1).submit(_torchrun, options, job_url)
    while not torchrun_result.done():
        time.sleep(0.1)  # Poll, because Python runs signal handlers only when the main thread wakes up.
    os._exit(torchrun_result.result())


def check(job: Job) -> None:
    """Checks that torchrun accepts the options in `compute.torchrun`."""
    from torch.distributed import run

    options = job.section("compute", ComputeSettings).torchrun
    try:
        run.config_from_args(run.parse_args([*options, *RANK_COMMAND]))
    except (*_BAD_OPTION_ERRORS, RuntimeError) as error:
        raise _options_error(options, error) from None


def _options_error(options: Sequence[str], error: BaseException) -> InputError:
    return InputError(f"compute.torchrun: torchrun rejected {' '.join(options)} ({error!r}). See `torchrun --help`.")


def _forward_stop_signal(*_: object) -> None:
    if not (ranks := psutil.Process().children()):
        os._exit(_SIGNAL_EXIT_BASE + signal.SIGTERM)
    for rank in ranks:
        with suppress(psutil.NoSuchProcess):
            rank.terminate()


def _torchrun(options: list[str], job_url: str) -> int:
    """Runs the job under torchrun, and returns the exit status."""
    from torch.distributed import DistError, run
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.elastic.rendezvous import RendezvousError

    try:
        run.run(run.parse_args([*options, *RANK_COMMAND, str(os.getpid()), job_url]))
    except ChildFailedError as error:
        status = error.get_first_failure()[1].exitcode
        return status if status > 0 else _SIGNAL_EXIT_BASE - status
    except (RendezvousError, DistError) as error:
        message = f"The torchrun rendezvous failed ({error!r}). Check that the job is running on every machine."
        emit("error", kind="transient", message=message)
        return 1
    except _BAD_OPTION_ERRORS as error:
        emit("error", **serialize_error(_options_error(options, error)))
        return 2
    return 0


def _exit_with_parent(parent: int) -> None:
    """Ends this rank when torchrun exits. Each rank has its own process session, so it would otherwise live on."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1] == RANK_COMMAND[-1]:
        threading.Thread(target=_exit_with_parent, args=[int(sys.argv[2])], daemon=True).start()
        worker.main(sys.argv[3])
    else:
        main(sys.argv[1])
