"""Copies a user's project into a model folder: the code that ran, and the data files that it read."""

import os
from collections.abc import Collection

from common import files
from common.file_access import is_within
from common.importer import Importer
from common.redaction import is_credential_file
from common.user_code import DECLARED, UserFiles
from model.user_code.copies import MAX_STORED_BYTES, TREE, CodeCopy, DataFile
from model.user_code.reads import ABSENT, Recorder


def save_project(
    folder: str, importer: Importer, trusted: UserFiles, recorder: Recorder, option_paths: dict[str, str]
) -> None:
    """Copies the files into the model folder's `code/` subfolder, and then writes their index, `code.json`.

    Args:
        folder: The model folder.
        importer: Holds the source of the class's file and of its modules.
        trusted: The user's files, including the data files that the settings declare.
        recorder: The recorder that observed which files the class's code read.
        option_paths: Maps an option's dotted name to its value, for each option that names an existing path.
    """
    reads = [read for read in recorder.reads() if not read.is_listing]
    declared_paths = {path for name, path in trusted.items() if name.startswith(DECLARED)}
    digests = {recorder.path_of(read): read.digest for read in reads if read.digest != ABSENT}
    digests |= {path: files.sha256(path) for path in declared_paths - digests.keys()}
    digests = {path: digest for path, digest in sorted(digests.items()) if path not in importer.paths.values()}

    uses_working_folder = bool(declared_paths) or any(not read.beside for read in reads)
    root = _project_root(importer.paths.values(), digests, recorder.working_folder, uses_working_folder)

    def stored_path(path: str) -> str:
        return os.path.normpath(f"{TREE}/{os.path.relpath(path, root)}")

    for name, path in importer.paths.items():
        files.write_bytes(f"{folder}/{stored_path(path)}", importer.sources[name])
    option_name_by_path = {os.path.abspath(path): name for name, path in option_paths.items()}
    data = []
    for path, digest in digests.items():
        name = os.path.relpath(path, os.path.commonpath([path, *importer.paths.values()]))
        is_secret = path not in declared_paths and is_credential_file(path, name, option_name_by_path.get(path, ""))
        is_copied = not is_secret and os.path.getsize(path) <= MAX_STORED_BYTES
        if is_copied:
            files.copy(path, f"{folder}/{stored_path(path)}")
        data.append(
            DataFile(
                place=stored_path(path),
                digest="" if is_secret else digest,
                source="" if is_copied else path,
                is_secret=is_secret,
            )
        )
    CodeCopy(
        code={name: stored_path(path) for name, path in importer.paths.items()},
        data=data,
        working_folder=stored_path(recorder.working_folder) if uses_working_folder else "",
        options={
            name: stored_path(path)
            for name, path in option_paths.items()
            if is_within(path, root) and any(is_within(file, os.path.normpath(path)) for file in digests)
        },
    ).write(folder)


def _project_root(code: Collection[str], data: Collection[str], working_folder: str, uses_working_folder: bool) -> str:
    """Returns a folder that contains all the code and data files.

    The folder is at least one level above each code file's folder, because code often uses paths with `../`.
    """
    folders = [os.path.dirname(os.path.dirname(path)) for path in code] + [os.path.dirname(path) for path in data]
    if uses_working_folder or all(is_within(path, working_folder) for path in code):
        folders.append(working_folder)
    return os.path.commonpath(folders)
