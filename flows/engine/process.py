"""Child processes that end with their parent, even if the parent is killed.

Each child leads its own process group. It gets SIGTERM before SIGKILL, so that training can write a checkpoint.
"""

import multiprocessing
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import runpy
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from common.gc_tuning import postpone_full_collections
from common.nvidia import driver_cuda_version
from common.stopping import GRACE_SECONDS, STOP_SIGNALS
from common.versions import ROOT

# Fork only on Linux without a GPU, because neither CUDA nor the system libraries of macOS survive a fork.
CAN_FORK = sys.platform == "linux" and not driver_cuda_version()
# The exit status that multiprocessing reports if the fork server has died. The child may still be alive.
UNKNOWN_STATUS = 255
# Keeps `start()` and `join()` from running at once. `start()` polls every child, so it could consume the exit status
# that `join()` is waiting for.
_EXIT_STATUS_LOCK = threading.Lock()


def start_fork_server(modules: list[str]) -> None:
    """Starts the fork server, which imports `modules` for all later children. Only the first call has an effect."""
    _set_child_defaults()
    if CAN_FORK:
        multiprocessing.set_forkserver_preload(["flows.engine.fork_server_setup", *modules])
        # Starting the resource tracker unblocks signals, so it must happen before they are blocked below.
        multiprocessing.resource_tracker.ensure_running()
        # Block the stop signals. The server inherits the mask, so Ctrl-C during its imports prints no traceback.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        multiprocessing.forkserver.ensure_running()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _set_child_defaults() -> None:
    # Keeps a user's own model.py or flows/ from shadowing storycloze's packages of the same name.
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    # Makes children and the fork server import from this checkout, even if it is not the installed one.
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if (ROOT / "pyproject.toml").exists() and paths[0] != str(ROOT):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), *paths]))
    # Shorten OpenMP's spin-waits, because long ones make training ten times slower on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


class Process:
    def __init__(self, command: list[str], environment: dict[str, str] | None = None, fork: bool = True) -> None:
        """Starts `command`, a module name followed by its arguments, as `python -m` does."""
        _set_child_defaults()
        environment = os.environ | (environment or {})
        context = (
            multiprocessing.get_context("forkserver") if fork and CAN_FORK else multiprocessing.get_context("spawn")
        )
        self._output, output = context.Pipe(duplex=False)
        # The child holds this pipe open until it exits, and never writes to it.
        self._exit_pipe, exit_pipe = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_module, args=(command, environment, output, exit_pipe))
        with output, exit_pipe, _EXIT_STATUS_LOCK:
            self._process.start()
        self.pid: int = self._process.pid  # type: ignore[assignment]
        self._ended = threading.Event()
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        wait([self._process.sentinel])
        with _EXIT_STATUS_LOCK:
            self._process.join()
        with self._exit_pipe:
            if self._process.exitcode == UNKNOWN_STATUS:
                self._exit_pipe.poll(None)  # Blocks until the child exits.
        self._signal(signal.SIGKILL)
        self._ended.set()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def lines(self) -> Iterator[str]:
        """Yields the lines of the process's standard output and standard error."""
        with self._output, open(self._output.fileno(), "rb", closefd=False) as output:
            yield from (line.decode(errors="replace").rstrip() for line in output)

    def wait(self, seconds: float | None = None) -> int | None:
        """Returns the exit status, or None if the process is still running."""
        return self._process.exitcode if self._ended.wait(seconds) else None

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        if not self._ended.is_set():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
        if not self._ended.wait(grace):
            self._signal(signal.SIGKILL)
            self._ended.wait()


def _run_module(command: list[str], environment: dict[str, str], output: Connection, exit_pipe: Connection) -> None:
    postpone_full_collections()
    os.setsid()
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    os.environ.clear()
    os.environ.update(environment)
    # If storycloze was started with `&`, it ignores SIGINT. Undo that, since this child may be Prefect's worker, which
    # is stopped with SIGINT.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)
