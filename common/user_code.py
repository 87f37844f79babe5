"""Parses references to a user's class (`file.py:Class`), and reports errors in that class."""

import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from common.errors import InputError, is_retryable

# The user's files that a job may run or read, as a map from name to path. The file that defines a class is listed
# under its file name. Every other name starts with one of the three prefixes below.
UserFiles = Mapping[str, str]
# One of the user's own modules that the class's file imports, such as `modules/utils.py`.
MODULES = "modules/"
# A file that `systems.NAME.files` declares.
DECLARED = "files/"
# Marks a user's file that was saved in a model folder. The name `stored/net.py` maps to that folder, and the saved copy
# is run instead of the original.
STORED = "stored/"


def is_user_class(class_name: str) -> bool:
    return ".py:" in class_name


def file_of(class_name: str) -> str:
    return class_name.rpartition(":")[0]


def without_folder(class_name: str) -> str:
    return os.path.basename(class_name)


@contextmanager
def explain_user_errors(
    path: str, is_not_user_error: Callable[[BaseException], bool] = is_retryable, when: str = "", hint: str = ""
) -> Iterator[None]:
    """Turns an exception within the block into an InputError that names the line of the user's file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_not_user_error(error):
            raise
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        location = ", ".join(filter(None, [path, f"line {lines[-1]}" if lines else "", when]))
        problem = str(error).rstrip(".") if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        advice = hint or "Fix it, and run the same command again."
        raise InputError(f"Your code failed in {location}. {problem}. {advice}") from None
