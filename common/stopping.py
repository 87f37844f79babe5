"""The ways in which a process is asked to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

# Time for a training process to write its checkpoint.
GRACE_SECONDS = 120
# The keyboard, `kill`, a closed terminal, and the warnings that schedulers give.
STOP_SIGNALS = (
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
)


def _not_ignored() -> list[signal.Signals]:
    """Returns the stop signals, except those that `nohup` or the like ignores."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


def interrupt_on_stop() -> None:
    """Makes the first request a KeyboardInterrupt. Signals often come twice, so only Ctrl-C cuts the clean-up short."""
    requested = Event()

    def interrupt(number: int, _: object) -> None:
        if number == signal.SIGINT or not requested.is_set():
            requested.set()
            raise KeyboardInterrupt

    for number in _not_ignored():
        signal.signal(number, interrupt)


@contextmanager
def deferred_stop() -> Iterator[Event]:
    """Makes a stop signal within the block only set the event."""
    requested = Event()
    before = {number: signal.signal(number, lambda *_: requested.set()) for number in _not_ignored()}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
