"""Passes standard input to the file readers, so that piped cases and files are parsed in the same way."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from common.errors import InputError
from common.events import Log

_NAME = "standard input"


@contextmanager
def with_standard_input(location: str, log: Log) -> Iterator[tuple[str, Log]]:
    """Yields `location` and `log`. For the location `-`, yields the path of a temporary copy of standard input.

    A copy is needed because cases are read twice: to validate them, and to score them. The yielded log, and any
    InputError raised in the block, say "standard input" in place of the copy's path.
    """
    if location != "-":
        yield location, log
        return
    with TemporaryDirectory(prefix="storycloze-") as folder:
        path = os.path.join(folder, _NAME)
        with open(path, "wb") as copy:
            if sys.stdin:  # None if the shell closed standard input.
                shutil.copyfileobj(sys.stdin.buffer, copy)
        if not os.path.getsize(path):
            raise InputError("Standard input is empty. Pipe cases into the command, or give a file in place of `-`.")
        try:
            yield path, lambda message: log(message.replace(path, _NAME))
        except InputError as error:
            raise InputError(str(error).replace(path, _NAME)) from None
