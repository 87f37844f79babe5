"""Lists and downloads the files of a data set on the Hugging Face hub, with the hub's own client."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import HfApi, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, RepositoryNotFoundError
from huggingface_hub.file_download import http_get
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, disable_progress_bars

from common.errors import StageError

TIMEOUT_SECONDS = 30


class Unavailable(StageError):
    """The repository cannot provide the data, but another repository may."""


class Interrupted(StageError):
    """The hub did not answer, or a download was cut off. Running the command again resumes the download."""


class HubFile(NamedTuple):
    path: str
    size: int
    # Pinned to one commit, so the content never changes.
    url: str
    # The SHA-256 hash if the file is in Git LFS (`is_large`), and otherwise its Git blob id.
    checksum: str
    is_large: bool


def list_files(repository: str) -> list[HubFile]:
    """Returns the files of the repository's latest commit, in order of their paths."""
    api = HfApi()
    with _explained_errors():
        commit = api.dataset_info(repository, expand=["sha"], timeout=TIMEOUT_SECONDS).sha
        entries = list(api.list_repo_tree(repository, recursive=True, revision=commit, repo_type="dataset"))
    return sorted(
        HubFile(
            path=entry.path,
            size=entry.size,
            url=hf_hub_url(repository, entry.path, repo_type="dataset", revision=commit),
            checksum=entry.lfs.sha256 if entry.lfs else entry.blob_id,
            is_large=bool(entry.lfs),
        )
        for entry in entries
        if isinstance(entry, RepoFile)
    )


def download(file: HubFile, partial: Path, report: Callable[[int], None]) -> None:
    """Resumes the download into `partial`, and verifies it. `report` is called with the size so far.

    `hf_hub_download` discards its temporary file when it is interrupted, so this calls `http_get` directly.
    """
    # Compression is turned off, because a server that compresses its response ignores the Range header.
    headers = build_hf_headers(library_name="storycloze") | {"Accept-Encoding": "identity"}
    disable_progress_bars("huggingface_hub.http_get")
    with _ReportingFile(partial, report) as target, _explained_errors():
        report(target.tell())
        if target.tell() < file.size:
            http_get(file.url, target, resume_size=target.tell(), headers=headers, expected_size=file.size)
    if not _matches_checksum(partial, file):
        partial.unlink()
        raise Interrupted(f"{file.path} does not match its published checksum, and was discarded")


def _matches_checksum(path: Path, file: HubFile) -> bool:
    checksum = hashlib.sha256() if file.is_large else hashlib.sha1(b"blob %d\0" % file.size)
    with path.open("rb") as content:
        return hashlib.file_digest(content, lambda: checksum).hexdigest() == file.checksum


class _ReportingFile(io.BufferedWriter):
    def __init__(self, path: Path, report: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path, "a"))
        self._report = report

    def write(self, chunk: Any) -> int:
        written = super().write(chunk)
        self._report(self.tell())
        return written


@contextmanager
def _explained_errors() -> Iterator[None]:
    try:
        yield
    except GatedRepoError:
        raise Unavailable("the repository is gated, so request access on its page and set HF_TOKEN") from None
    except (RepositoryNotFoundError, EntryNotFoundError):
        raise Unavailable("the repository was removed or is private") from None
    except Exception as error:  # The exception's type depends on which HTTP library the client uses.
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if status in (401, 403, 404, 410, 451):
            raise Unavailable(f"the hub rejected the request with status {status}") from None
        raise Interrupted(f"the hub answered with status {status}" if status else _one_line(error)) from None


def _one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}"
