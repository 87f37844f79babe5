"""Checks, on a remote worker, that the worker can read the data and can read and write the store.

The *store* is the folder or bucket that holds the stages' outputs. The *launcher* is the process that starts a stage.
"""

import posixpath
import uuid
from collections.abc import Callable

from common import files
from common.errors import InputError
from common.job import Job, RawFile

_LOCAL_HINT = (
    "That path is local to the machine that started the run. Set {option} to a bucket, or to a folder that the "
    "workers share."
)
_REMOTE_HINT = "Check the workers' credentials, storage endpoint and network access."


def files_to_probe(job: Job) -> list[RawFile]:
    """Returns one of the subjobs' data files from each folder, since a corpus may have thousands of files."""
    corpora = [raw_files for subjob in job.subjobs for raw_files in subjob.data.values()]
    by_folder = {posixpath.dirname(file["url"]): file for raw_files in corpora for file in raw_files}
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
    first_data_problem = next(filter(None, map(_data_problem, data)), "")
    problems = [problem for problem in (first_data_problem, _store_problem(store, probe)) if problem]
    if problems:
        raise InputError(" ".join(problems))


def _data_problem(file: RawFile) -> str:
    url = file["url"]
    try:
        with files.open_binary(url) as stream:
            stream.read(1)
        if files.is_local(url) and files.info(url)["size"] != file["size"]:
            raise FileNotFoundError("the worker has a different file with that path")
    except Exception as error:
        return f"The worker cannot read the data file {url} ({_cause(error)}). {_hint(url, '--data')}"
    return ""


def _store_problem(store: str, probe: str) -> str:
    action = "read"
    try:
        files.read_bytes(probe)
        action = "write to"
        test_file = f"{posixpath.dirname(probe)}/{uuid.uuid4().hex}{files.PARTIAL}"
        files.write_bytes(test_file, b"")
        files.remove_files([test_file])
    except Exception as error:
        return f"The worker cannot {action} the store {store} ({_cause(error)}). {_hint(store, '--store')}"
    return ""


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and error.errno:
        return "not found on the worker"
    return f"{type(error).__name__}: {error}"


def _hint(url: str, option: str) -> str:
    return _LOCAL_HINT.format(option=option) if files.is_local(url) else _REMOTE_HINT
