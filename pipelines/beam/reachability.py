"""Checks, on a remote worker, that the worker can read the data and can read and write the store."""

import posixpath
import uuid
from collections.abc import Callable

from common import files
from common.errors import InputError
from common.job import Job, RawFile

_LOCAL_HINT = "That is a path on the launcher's machine. Give {option} a bucket, or a folder that the workers share."
_REMOTE_HINT = "Check the workers' credentials, their endpoint for the store, and their network."


def files_to_probe(job: Job) -> list[RawFile]:
    """Returns one of the job's data files from each folder, since a corpus may have thousands of files."""
    by_folder = {posixpath.dirname(file["url"]): file for role_files in job.data.values() for file in role_files}
    return list(by_folder.values())


def check_worker(check_versions: Callable[[], None], store: str, probe: str, data: list[RawFile]) -> None:
    """Raises an InputError that names what this worker cannot reach: the data, the store or both.

    Args:
        check_versions: Raises if the worker's code or libraries differ from the launcher's.
        store: The store's URL.
        probe: A file that the launcher has just written to the store.
        data: The data files to try.
    """
    check_versions()
    problems = [next(filter(None, map(_data_problem, data)), ""), _store_problem(store, probe)]
    if any(problems):
        raise InputError(" ".join(filter(None, problems)))


def _data_problem(file: RawFile) -> str:
    url = file["url"]
    try:
        with files.open_binary(url) as stream:
            stream.read(1)
        if files.is_local(url) and files.info(url)["size"] != file["size"]:
            raise FileNotFoundError("the worker has a different file with that path")
    except Exception as error:
        return f"It cannot read the data {url} ({_cause(error)}). {_hint(url, '--data')}"
    return ""


def _store_problem(store: str, probe: str) -> str:
    action = "read"
    try:
        files.read_bytes(probe)
        action = "write to"
        answer = f"{posixpath.dirname(probe)}/{uuid.uuid4().hex}{files.PARTIAL}"
        files.write_bytes(answer, b"")
        files.remove_files([answer])
    except Exception as error:
        return f"It cannot {action} the store {store} ({_cause(error)}). {_hint(store, '--store')}"
    return ""


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and error.errno:
        return "the worker does not have it"
    return f"{type(error).__name__}: {error}"


def _hint(url: str, option: str) -> str:
    return _LOCAL_HINT.format(option=option) if files.is_local(url) else _REMOTE_HINT
