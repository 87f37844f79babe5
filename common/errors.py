"""The failures that reach users as one message, and how to tell them from passing ones."""

import errno
import traceback


class InputError(Exception):
    """Bad data or settings. The message names the file, the place and the cure; the command exits 2."""


class StageError(Exception):
    """A stage could not finish, through no fault of its input. The command exits 1."""


class PassingError(StageError):
    """A failure that another try may well not meet: a dead worker, a dropped connection."""


class DryRun(Exception):
    """A stage went as far as it could without doing anything, as it was asked to."""


# The kinds by which errors cross from one process to another.
FAILURES = {"input": InputError, "dry": DryRun, "passing": PassingError, "stage": StageError}

_LASTING_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EINVAL}
_LASTING_TYPES = (FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_NETWORK_LIBRARIES = {"aiohttp", "aiobotocore", "botocore", "gcsfs", "requests", "urllib3"}


def is_passing(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno not in _LASTING_ERRNOS and not isinstance(error, _LASTING_TYPES)
    return isinstance(error, PassingError) or type(error).__module__.split(".")[0] in _NETWORK_LIBRARIES


def failure_of(error: Exception) -> dict[str, str]:
    """The error's kind and message. Only a fault in the program gets a traceback."""
    kind = "passing" if is_passing(error) else {InputError: "input", DryRun: "dry"}.get(type(error), "stage")
    expected = kind != "stage" or isinstance(error, StageError | OSError)
    message = str(error) or type(error).__name__ if expected else "".join(traceback.format_exception(error))
    return {"kind": kind, "message": message}


def check_version(found: object, known: int, what: str) -> None:
    if not isinstance(found, int) or found > known:
        raise InputError(
            f"{what} has format version {found}, but this storycloze knows versions up to {known}. "
            "Upgrade storycloze to read it."
        )
