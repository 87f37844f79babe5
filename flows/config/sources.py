"""Finds the raw data files, at the path that a setting gives or, if it is unset, in the `--data` folder."""

import posixpath
import re
import shlex
from collections import defaultdict
from contextlib import suppress

from common import files
from common.errors import InputError
from common.tables import SPLITS
from flows.config.data_folder import NONE, SAMPLE, data_folder, is_set_setting
from flows.config.file_search import FileInfos, find_files
from flows.config.request import Request
from flows.config.schema import DataSettings, Settings, section_of, sets_of
from pipelines.reading.formats import is_system_file

# The subfolders of the `--data` folder.
FOLDERS = ("wikipedia", "books", "rocstories", "cloze")
# How many candidate files an error message names.
_SHOWN_FILES = 5
# aNLI, SocialIQA and PIQA keep the answers to `dev.jsonl` in `dev-labels.lst`.
ANSWERS_SUFFIX = "-labels.lst"


def is_folder_or_bucket(url: str) -> bool:
    """Returns whether the location supports listing files and testing whether one exists. A web server may not."""
    return files.is_local(url) or files.is_object_store(url)


class Sources:
    """Finds the files of each source: a corpus, a set, `rocstories` or `vectors`.

    In the methods, `path_key` is the key of the setting that holds the source's path, such as `data.books`.
    """

    def __init__(self, request: Request, settings: Settings) -> None:
        self.folder = data_folder(request.data, request.used_urls().values(), settings)
        self._settings = settings
        self._data = request.data or ""
        self._store = files.absolute(request.store)
        self._sets = sets_of(settings)
        self._set_paths = {name: case_set.path for name, case_set in self._sets.items()}
        # By source, the files and stores that were skipped.
        self.skipped_files: defaultdict[str, set[str]] = defaultdict(set)
        self.skipped_stores: defaultdict[str, set[str]] = defaultdict(set)

    @property
    def is_sample(self) -> bool:
        return self.folder == SAMPLE

    def require_folder(self) -> None:
        """Rejects a `--data` folder that is missing or empty."""
        if not self.folder or not is_folder_or_bucket(self.folder):
            return
        if files.is_file(self.folder):
            raise InputError(f"--data {self._data} is a file. Give a folder with {'/, '.join(FOLDERS)}/ in it.")
        if all(map(is_system_file, files.names_in(self.folder))):
            problem = "is empty" if files.exists(self.folder) else "does not exist"
            raise InputError(f"--data {self._data}: that folder {problem}. To fill it, run {self._fetch_command()}.")

    def _fetch_command(self) -> str:
        if files.is_local(self.folder):
            return f"`storycloze fetch starter --data {shlex.quote(self._data)}`"
        return "`storycloze fetch starter --data data` and copy that folder there"

    def has(self, source: str, path_key: str) -> bool:
        """Returns whether an optional source is enabled: its path is set, or the `--data` folder has it."""
        path = self._settings.get(path_key)
        return path != NONE and bool(path or (self.folder and files.exists(f"{self.folder}/{source}")))

    def has_sets(self) -> bool:
        paths = self._set_paths.values()
        return any(path not in ("", NONE) for path in paths) or ("" in paths and self._has_cloze_folder())

    def files(self, source: str, path_key: str) -> FileInfos:
        """Returns a source's files. For a set, the file of cases comes before the file of answers."""
        return self._set_files(source, path_key) if is_set_setting(path_key) else self._find(source, path_key)

    def _find(self, source: str, path_key: str) -> FileInfos:
        optional = "" if path_key == "data.vectors" else f" ({path_key}={NONE} runs without it)"
        if path := self._settings.get(path_key):
            hint = f"Check {path_key}{optional}."
        elif self.folder:
            path = f"{self.folder}/{source}"
            hint = f"Put the {source} files there, check --data, or set {path_key}{optional}."
            if source in FOLDERS:
                hint += f" For a small real data set, run {self._fetch_command()}."
        else:
            raise InputError(f"No {source} files were given. Give --data, or set {path_key}.")
        return find_files(path, hint, self.skipped_files[source].add, self._store, self.skipped_stores[source].add)

    def _set_files(self, name: str, path_key: str) -> FileInfos:
        if self._set_paths[name] == NONE:
            return {}
        infos = self._find(name, path_key) if self._set_paths[name] else self._in_cloze_folder(name)
        infos = without_answers_files(infos)
        if len(infos) > 1:
            names = " and ".join(map(files.name_of, list(infos)[:_SHOWN_FILES]))
            raise InputError(f"{names} could each be the {name} set. Set {path_key} to one of them.")
        if infos and (answers := self._sets[name].answers_path or answers_beside(*infos)):
            infos |= find_files(answers, f"Check sets.{name}.answers_path.")
            if len(infos) != 2:
                raise InputError(f"sets.{name}.answers_path must be one file, and must differ from the file of cases.")
        return infos

    def _has_cloze_folder(self) -> bool:
        """Returns whether a `cloze/` folder is used.

        The bundled sample's `cloze/` folder is not used if `data.validation` or `data.test` is set.
        """
        cloze_path = section_of(self._settings, "data", DataSettings).cloze
        if self.is_sample and not cloze_path and any(map(self._set_paths.get, SPLITS)):
            return False
        return self.has("cloze", "data.cloze")

    def _in_cloze_folder(self, split: str) -> FileInfos:
        if not self._has_cloze_folder():
            return {}
        explicit_paths = {files.absolute(path) for path in self._set_paths.values() if path}
        candidates = {
            url: info
            for url, info in self._find("cloze", "data.cloze").items()
            if url not in explicit_paths and not _is_answers_file(url)
        }
        of_split = {url: info for url, info in candidates.items() if split_named_in(files.name_of(url)) == split}
        if not of_split and (unknown := [url for url in candidates if not split_named_in(files.name_of(url))]):
            raise InputError(
                f"The name of {unknown[0]} does not say whether it is the validation or the test set. "
                f"Set data.validation and data.test, each to a file or to {NONE}."
            )
        return of_split


def split_named_in(name: str) -> str | None:
    """Returns `validation` or `test` if the file's name mentions exactly one of them, and otherwise None."""
    # In a name such as `cloze_test_val.csv`, "cloze test" is the task, and the split is the word after it.
    without_task_name = re.sub(r"cloze[\W_]*test(?=.*(?:test|val|dev))", "", name.lower())
    words = set(re.findall("[a-z]+", without_task_name))
    spellings = {"validation": {"val", "valid", "validation", "dev"}, "test": {"test"}}
    named = [split for split, known in spellings.items() if words & known]
    return named[0] if len(named) == 1 else None


def _is_answers_file(url: str) -> bool:
    return files.name_of(url).endswith(ANSWERS_SUFFIX)


def without_answers_files(infos: FileInfos) -> FileInfos:
    """Drops the files of answers, unless there are no other files."""
    return {url: info for url, info in infos.items() if not _is_answers_file(url)} or infos


def answers_beside(url: str) -> str | None:
    """Returns the file of answers next to a file of cases, such as `dev-labels.lst` for `dev.jsonl`, if it exists.

    Returns None for a URL with a query string, since it may be a signed URL, which gives access to only one file.
    """
    if "?" in url and not files.is_local(url):
        return None
    answers = posixpath.splitext(url.removesuffix(".gz"))[0] + ANSWERS_SUFFIX
    with suppress(OSError):
        return answers if files.exists(answers) else None
    return None
