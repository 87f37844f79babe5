"""The errors that users see as a single message, and the rules for which errors are retried."""

import errno
import traceback


class InputError(Exception):
    """Raised for invalid data, settings or arguments. A command prints the message and exits with status 2.

    Args:
        message: The file and location of the problem, its cause, and how to fix it.

    Example:
        >>> from storycloze import InputError, read_cases
        >>> try:
        ...     cases = read_cases("cases.csv")
        ... except InputError as error:
        ...     print(error)
    """


class StageError(Exception):
    """A stage failed for a reason other than its input. A command exits with status 1."""


class TransientError(StageError):
    """A failure that a retry may fix, such as a dead worker or a dropped connection."""


class DryRun(Exception):
    """Raised to stop a stage once its dry run has succeeded. It does not indicate a failure."""


# The names under which errors are serialized, to pass from one process to another.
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
        # gcsfs reports HTTP 403 as a plain OSError, and s3fs as a PermissionError with no errno.
        return error.errno is None and (isinstance(error, PermissionError) or str(error).startswith("Forbidden"))
    if type(error).__module__ == "google.auth.exceptions":
        return not getattr(error, "retryable", False) and not _is_from_transport(error)
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return _is_from_network(error) and status in (401, 403) and not _is_from_transport(error)


def _is_from_transport(error: BaseException | None) -> bool:
    """Returns whether Google's token server was unreachable. Google's libraries report this as an auth error."""
    return error is not None and (type(error).__name__ == "TransportError" or _is_from_transport(error.__cause__))


def auth_error(error: BaseException) -> InputError:
    return InputError(
        f"Access was denied: {' '.join(str(error).split())}. Check your credentials, and that they have permission to "
        "read the data and write to the store."
    )


def is_retryable(error: BaseException) -> bool:
    if is_auth_error(error):
        return False
    if isinstance(error, OSError):
        return error.errno not in _PERMANENT_ERRNOS and not isinstance(error, _PERMANENT_TYPES)
    return isinstance(error, TransientError) or _is_from_network(error)


def _is_from_network(error: BaseException) -> bool:
    return type(error).__module__.startswith(_NETWORK_LIBRARIES)


def as_expected_error(error: Exception) -> InputError | StageError | None:
    """Returns the error to show the user as one message, or None if `error` is a bug and needs its traceback."""
    if is_auth_error(error):
        return auth_error(error)
    if isinstance(error, InputError | StageError):
        return error
    return StageError(str(error)) if isinstance(error, OSError) or is_retryable(error) else None


def serialize_error(error: Exception) -> dict[str, str]:
    """Returns the error's kind and message. The message includes a traceback only if the error is a bug."""
    if is_auth_error(error):
        error = auth_error(error)
    kind = "transient" if is_retryable(error) else {InputError: "input", DryRun: "dry"}.get(type(error), "stage")
    if kind == "stage" and not isinstance(error, StageError | OSError):
        return {"kind": kind, "message": "".join(traceback.format_exception(error))}
    return {"kind": kind, "message": str(error) or type(error).__name__}


def check_version(stored: object, supported: int, what: str) -> None:
    """Raises InputError if a file's format version is too new for this release. `what` names the file."""
    if not isinstance(stored, int) or stored > supported:
        raise InputError(
            f"{what} has format version {stored}, but this storycloze supports versions up to {supported}. "
            "Upgrade storycloze to read it."
        )
