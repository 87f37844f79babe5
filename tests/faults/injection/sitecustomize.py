"""Python loads this in every process of a run under test. It brings a fault about at the nth use of the store."""

import errno
import json
import os
import signal
import sys

FAULT = json.loads(os.environ["FAULT"])
LAUNCHER = int(os.environ.setdefault("FAULT_LAUNCHER", str(os.getpid())))
LOG = os.open(FAULT["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def watch(event, arguments):
    if event not in ("open", "os.rename", "os.remove") or not str(arguments[0]).startswith(FAULT["store"]):
        return
    writes = event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    kind = FAULT["kind"]
    exposed = {
        "kill": writes,
        "worker": writes and os.getpid() != LAUNCHER,
        "full": writes and event == "open",
        "error": True,
    }
    initials = "".join(name[0] for name in exposed if exposed[name] and kind in (name, "count"))
    if not initials or FAULT["match"] not in str(arguments[0]):
        return
    os.write(LOG, initials.encode())
    number = os.lseek(LOG, 0, os.SEEK_CUR)
    if kind == "full" and number >= FAULT["at"]:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(arguments[0]))
    if number == FAULT["at"]:
        if kind == "error":
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(arguments[0]))
        if kind == "kill":
            os.kill(LAUNCHER, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(watch)
