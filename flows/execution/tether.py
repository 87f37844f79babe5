"""Runs a command whose whole process group dies when standard input closes, even if its starter is killed."""

import os
import signal
import subprocess
import sys
import threading


def _die_with_starter() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_die_with_starter, daemon=True).start()
    # A script's background job ignores SIGINT, and so would the command. Prefect's worker stops itself with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    os._exit(status if status >= 0 else 128 - status)
