"""The failures that reach users as one message, and how to tell them from passing ones."""

import errno


class InputError(Exception):
    """Bad data or settings. The message names the file, the place and the cure; the command exits 2."""


class StageError(Exception):
    """A stage could not finish, through no fault of its input. The command exits 1."""


class PassingError(StageError):
    """A failure that another try may well not meet: a dead worker, a dropped connection."""


_LASTING_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EINVAL}
_LASTING_TYPES = (FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_NETWORK_LIBRARIES = {"aiohttp", "aiobotocore", "botocore", "gcsfs", "requests", "urllib3"}


def is_passing(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno not in _LASTING_ERRNOS and not isinstance(error, _LASTING_TYPES)
    return isinstance(error, PassingError) or type(error).__module__.split(".")[0] in _NETWORK_LIBRARIES


def check_version(found: object, known: int, what: str) -> None:
    if not isinstance(found, int) or found > known:
        raise InputError(
            f"{what} has format version {found}, but this storycloze knows versions up to {known}. "
            "Upgrade storycloze to read it."
        )
