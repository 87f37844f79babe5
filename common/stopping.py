"""Handles requests to stop a process."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

# How long a training process gets to write its checkpoint after a stop signal.
GRACE_SECONDS = 120
# The launcher (the process that starts a stage) sets this environment variable in a training container.
IN_CONTAINER = "STORYCLOZE_IN_CONTAINER"
# The signals that come from the keyboard, `kill`, a closed terminal, or a scheduler that is about to end the job.
STOP_SIGNALS = (
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
)


def _active_stop_signals() -> list[signal.Signals]:
    """Returns the stop signals that this process does not ignore. `nohup`, for example, ignores SIGHUP."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


def interrupt_on_stop() -> None:
    """Makes the first stop signal raise KeyboardInterrupt.

    Stop signals are often sent more than once, so later ones are ignored, except for Ctrl-C.
    """
    requested = Event()

    def interrupt(number: int, _: object) -> None:
        if number == signal.SIGINT or not requested.is_set():
            requested.set()
            raise KeyboardInterrupt

    for number in _active_stop_signals():
        signal.signal(number, interrupt)


@contextmanager
def deferred_stop() -> Iterator[Event]:
    """Yields an event. Within the block, a stop signal sets the event instead of interrupting the process."""
    requested = Event()
    previous_handlers = {number: signal.signal(number, lambda *_: requested.set()) for number in _active_stop_signals()}
    try:
        yield requested
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def stop_when_stdin_closes() -> None:
    """Sends SIGTERM to this process when its standard input closes, and forces an exit after `GRACE_SECONDS`.

    A container cannot watch its launcher's process, but Docker closes the container's input when the launcher exits.
    """
    original_stdin = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Give other code an empty input, so that its reads do not block.

    def watch() -> None:
        os.read(original_stdin, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(128 + signal.SIGKILL)

    Thread(target=watch, daemon=True).start()
