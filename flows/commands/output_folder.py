"""Writes a command's output folder atomically, so that an interrupted command can be run again."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from common import files
from common.errors import InputError
from common.parallel import for_each

STAGING = ".storycloze-unfinished"


def require_empty(target: str, marker: str) -> None:
    """Raises unless the target is absent, is empty, or holds only the files of an interrupted attempt."""
    if not files.exists(target):
        return
    names = set(files.names_in(target)) - {STAGING}
    if marker in names:
        names -= {name.partition("/")[0] for name in _interrupted_files(target, marker)}
    if files.is_file(target) or any(not name.endswith(files.PARTIAL) for name in names):
        raise InputError(f"{target} is not an empty folder, and will not be overwritten. Name a new or empty folder.")


@contextmanager
def output_folder(target: str, marker: str) -> Iterator[Path]:
    """Yields an empty local folder, and moves its files to the target if the block ends without an error.

    The caller may use the yielded folder's parent as scratch space. Normally the folder is renamed to the target.
    Renaming is impossible if the target is on an object store, is a mount point or is the current folder. The files
    are then copied, and a marker file flags the target as unfinished until the copy is complete.

    Args:
        target: A new or empty folder, as a path or a URL.
        marker: The marker file's name. Readers refuse a folder that contains this file.
    """
    require_empty(target, marker)
    path = Path(files.absolute(target)).resolve() if files.is_local(target) else None
    can_rename = path is not None and _can_be_replaced(path)
    if path is None:
        staging = Path(tempfile.mkdtemp(prefix="storycloze-"))
    else:  # Write to the target's disk, since the system's temporary folder may be too small for a corpus.
        staging = path.with_name(f".{path.name}{STAGING}") if can_rename else path / STAGING
    with _scratch_folder(staging, target):
        output = staging / "output"
        output.mkdir()
        yield output
        require_empty(target, marker)
        if path and can_rename:
            output.rename(path)
        else:
            _copy_with_marker(output, files.absolute(target), marker)


def _can_be_replaced(path: Path) -> bool:
    if not path.exists():
        return True
    is_in_use = os.path.ismount(path) or path == Path.cwd()
    return not is_in_use and not any(path.iterdir()) and os.access(path.parent, os.W_OK)


@contextmanager
def _scratch_folder(folder: Path, target: str) -> Iterator[None]:
    """Locks the folder, clears what a killed command left in it, and removes it afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another command is writing {target}. Wait for it, or name another folder.") from None
        try:
            for leftover in filter(Path.is_dir, folder.iterdir()):
                shutil.rmtree(leftover)
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _copy_with_marker(output: Path, target: str, marker: str) -> None:
    """Copies the files. Until the copy ends, the marker file lists them, so that a retry knows which to remove."""
    files.remove_files([f"{target}/{name}" for name in _interrupted_files(target, marker) if name != marker])
    names = list(files.listing(str(output)))
    files.write_json(f"{target}/{marker}", {"unfinished": names})
    for_each(lambda name: files.copy(f"{output}/{name}", f"{target}/{name}"), names)
    files.remove_files([f"{target}/{name}" for name in files.names_in(target) if name.endswith(files.PARTIAL)])
    files.remove_files([f"{target}/{marker}"])


def _interrupted_files(target: str, marker: str) -> list[str]:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return [marker, *files.read_json(f"{target}/{marker}")["unfinished"]]
    return []
