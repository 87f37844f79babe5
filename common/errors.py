"""The errors that reach users as one message, and which errors are worth a retry."""

import errno
import traceback


class InputError(Exception):
    """Bad data or settings. The message names the file, the place and the fix; the command exits 2."""


class StageError(Exception):
    """A stage could not finish, through no fault of its input. The command exits 1."""


class TransientError(StageError):
    """A failure that a retry may fix, such as a dead worker or a dropped connection."""


class DryRun(Exception):
    """A dry run of a stage has ended."""


# The names under which errors cross from one process to another.
ERROR_KINDS = {"input": InputError, "dry": DryRun, "transient": TransientError, "stage": StageError}

_PERMANENT_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EINVAL}
_PERMANENT_TYPES = (FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_NETWORK_LIBRARIES = (
    "aiohttp",
    "aiobotocore",
    "botocore",
    "gcsfs",
    "google.api_core",
    "google.auth",
    "requests",
    "urllib3",
)


def is_auth_error(error: BaseException) -> bool:
    """Returns whether a remote store or server has rejected the credentials."""
    if isinstance(error, OSError):
        # gcsfs makes a plain OSError of a 403, and s3fs a PermissionError with no number.
        return error.errno is None and (isinstance(error, PermissionError) or str(error).startswith("Forbidden"))
    if type(error).__module__ == "google.auth.exceptions":
        return not getattr(error, "retryable", False) and not _is_from_transport(error)
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return _is_from_network(error) and status in (401, 403) and not _is_from_transport(error)


def _is_from_transport(error: BaseException | None) -> bool:
    """Returns whether Google's token server could not be reached. Its libraries report that as a refusal."""
    return error is not None and (type(error).__name__ == "TransportError" or _is_from_transport(error.__cause__))


def auth_error(error: BaseException) -> InputError:
    return InputError(
        f"Access was refused: {' '.join(str(error).split())}. Check your credentials, and that they may read the "
        "data and write to the store."
    )


def is_retryable(error: BaseException) -> bool:
    if is_auth_error(error):
        return False
    if isinstance(error, OSError):
        return error.errno not in _PERMANENT_ERRNOS and not isinstance(error, _PERMANENT_TYPES)
    return isinstance(error, TransientError) or _is_from_network(error)


def _is_from_network(error: BaseException) -> bool:
    return type(error).__module__.startswith(_NETWORK_LIBRARIES)


def serialize_error(error: Exception) -> dict[str, str]:
    """Returns the error's kind and message. Only a bug gets a traceback."""
    if is_auth_error(error):
        error = auth_error(error)
    kind = "transient" if is_retryable(error) else {InputError: "input", DryRun: "dry"}.get(type(error), "stage")
    if kind == "stage" and not isinstance(error, StageError | OSError):
        return {"kind": kind, "message": "".join(traceback.format_exception(error))}
    return {"kind": kind, "message": str(error) or type(error).__name__}


def check_version(found: object, known: int, what: str) -> None:
    if not isinstance(found, int) or found > known:
        raise InputError(
            f"{what} has format version {found}, but this storycloze knows versions up to {known}. "
            "Upgrade storycloze to read it."
        )
