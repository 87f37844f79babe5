"""Finds the raw files that the settings name, or else those in the folder of `--data`."""

import posixpath
import re
import shlex
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from common import files
from common.errors import InputError
from common.tables import SPLITS
from flows.config.file_search import FileInfos, find_files
from flows.config.request import Request
from flows.config.schema import Settings, rows_of
from pipelines.reading.formats import is_system_file

# The parts of a folder of `--data`.
FOLDERS = ("wikipedia", "books", "rocstories", "cloze")
SAMPLE = str(Path(__file__).parent.parent / "sample")
# As `--data`, it asks for the sample beside files of the user's.
SAMPLE_NAME = "builtin:sample"
NONE = "none"
# As aNLI, SocialIQA and PIQA name the answers to `dev.jsonl`.
ANSWERS_SUFFIX = "-labels.lst"


def is_data_setting(key: str) -> bool:
    """Returns whether it says where a corpus, the stories or a set is."""
    return (key.startswith("data.") and key != "data.vectors") or bool(
        re.fullmatch(r"(corpora|sets)\.[^.]+\.path", key)
    )


def is_folder_or_bucket(url: str) -> bool:
    """Returns whether the location can be listed and probed. A web server need not allow either."""
    return files.is_local(url) or files.is_object_store(url)


def data_folder(request: Request, settings: Settings) -> str:
    """Returns the folder of `--data`. Without one, a run gets the sample only if it has nothing of the user's."""
    if request.data:
        return SAMPLE if request.data == SAMPLE_NAME else files.absolute(request.data)
    has_files = any(value not in ("", NONE) for key, value in settings.items() if is_data_setting(key))
    continued = [value for key, value in settings.items() if key.endswith(".continue_from") and value]
    return SAMPLE if not has_files and all(map(_is_from_sample, [*request.used_urls().values(), *continued])) else ""


def _is_from_sample(artifact: str) -> bool:
    # Training's best weights lie within its artifact.
    for folder in (files.absolute(artifact), posixpath.dirname(files.absolute(artifact))):
        with suppress(OSError, ValueError, KeyError, TypeError):
            return files.read_json(f"{folder}/manifest.json")["sample"]
    return False


class Sources:
    """A role is a corpus, a set, `rocstories` or `vectors`. Its key is the setting that says where its files are."""

    def __init__(self, request: Request, settings: Settings) -> None:
        self.folder, self._settings = data_folder(request, settings), settings
        self._data = request.data or ""
        self._store, self._sets = files.absolute(request.store), rows_of(settings, "sets")
        self._set_paths = {name: row["path"] for name, row in self._sets.items()}
        # By role, the files and stores that were passed over.
        self.skipped_files: defaultdict[str, set[str]] = defaultdict(set)
        self.skipped_stores: defaultdict[str, set[str]] = defaultdict(set)

    @property
    def is_sample(self) -> bool:
        return self.folder == SAMPLE

    def require_folder(self) -> None:
        """Rejects a folder of `--data` that is missing or empty."""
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

    def has(self, role: str, key: str) -> bool:
        """Returns whether an optional role is meant to be there."""
        path = self._settings.get(key)
        return path != NONE and bool(path or (self.folder and files.exists(f"{self.folder}/{role}")))

    def has_sets(self) -> bool:
        paths = self._set_paths.values()
        return any(path not in ("", NONE) for path in paths) or ("" in paths and self._has_cloze_folder())

    def files(self, role: str, key: str) -> FileInfos:
        """Returns a role's files. A set's file of cases comes before its file of answers."""
        is_set = key.startswith("sets.") or key in (f"data.{split}" for split in SPLITS)
        return self._set_files(role, key) if is_set else self._find(role, key)

    def _find(self, role: str, key: str) -> FileInfos:
        optional = "" if key == "data.vectors" else f" ({key}={NONE} runs without it)"
        if path := self._settings.get(key):
            hint = f"Check {key}{optional}."
        elif self.folder:
            path = f"{self.folder}/{role}"
            hint = f"Put the {role} files there, check --data, or set {key}{optional}."
            if role in FOLDERS:
                hint += f" For a small real data set, run {self._fetch_command()}."
        else:
            raise InputError(f"No {role} files were given. Give --data, or set {key}.")
        return find_files(path, hint, self.skipped_files[role].add, self._store, self.skipped_stores[role].add)

    def _set_files(self, name: str, key: str) -> FileInfos:
        if self._set_paths[name] == NONE:
            return {}
        found = self._find(name, key) if self._set_paths[name] else self._in_cloze_folder(name)
        found = without_answers_files(found)
        if len(found) > 1:
            names = " and ".join(map(files.name_of, list(found)[:5]))
            raise InputError(f"{names} could each be the {name} set. Set {key} to one of them.")
        if found and (answers := self._sets[name]["answers_path"] or answers_beside(*found)):
            found |= find_files(answers, f"Check sets.{name}.answers_path.")
            if len(found) != 2:
                raise InputError(f"sets.{name}.answers_path must be one file, and not that of the cases.")
        return found

    def _has_cloze_folder(self) -> bool:
        """Returns whether there is a `cloze/` folder. The sample's does not count beside a user's own set."""
        if self.is_sample and not self._settings["data.cloze"] and any(map(self._set_paths.get, SPLITS)):
            return False
        return self.has("cloze", "data.cloze")

    def _in_cloze_folder(self, split: str) -> FileInfos:
        if not self._has_cloze_folder():
            return {}
        taken = {files.absolute(path) for path in self._set_paths.values() if path}
        unnamed = {
            url: info
            for url, info in self._find("cloze", "data.cloze").items()
            if url not in taken and not _is_answers_file(url)
        }
        found = {url: info for url, info in unnamed.items() if split_named_in(files.name_of(url)) == split}
        if not found and (unknown := [url for url in unnamed if not split_named_in(files.name_of(url))]):
            raise InputError(
                f"The name of {unknown[0]} does not say whether it is the validation or the test set. "
                f"Set data.validation and data.test, each to a file or to {NONE}."
            )
        return found


def split_named_in(name: str) -> str | None:
    # The task's own name holds the word "test".
    words = set(re.findall("[a-z]+", re.sub(r"cloze[\W_]*test(?=.*(?:test|val|dev))", "", name.lower())))
    named = [
        split
        for split, known in (("validation", {"val", "valid", "validation", "dev"}), ("test", {"test"}))
        if words & known
    ]
    return named[0] if len(named) == 1 else None


def _is_answers_file(url: str) -> bool:
    return files.name_of(url).endswith(ANSWERS_SUFFIX)


def without_answers_files(found: FileInfos) -> FileInfos:
    """Unless there are no others."""
    return {url: info for url, info in found.items() if not _is_answers_file(url)} or found


def answers_beside(url: str) -> str | None:
    """Returns the file of answers beside a file of cases. A URL with a query is signed for one file, and has none."""
    if "?" in url and not files.is_local(url):
        return None
    answers = posixpath.splitext(url.removesuffix(".gz"))[0] + ANSWERS_SUFFIX
    with suppress(OSError):
        return answers if files.exists(answers) else None
    return None
