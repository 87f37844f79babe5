"""Describes how to reproduce a result, without revealing any path on the author's machine.

In this module, a file's role is the name of the corpus or set that it belongs to, such as `books` or `test`.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from common import files
from common.options import option_values
from common.tables import SPLITS
from common.user_code import file_of, is_user_class
from flows.config.data_folder import NONE, SAMPLE, SAMPLE_NAME, is_data_setting
from flows.config.origins import Origins
from flows.config.schema import Settings, field_key
from flows.report.install import Installation, Library, installation
from flows.report.tables import Manifests, Row, input_rows, raw_files
from flows.store.keys import DataFile, DataFiles
from model.user_code.reads import ABSENT

# The folder in which the reader (the person who reproduces a result) puts the data.
DATA_FOLDER = "data"
# The folder in which a reader puts the artifacts that the run got through `--use` or `continue_from`.
GIVEN_FOLDER = "given"
ASK_THE_AUTHOR = "ask the author"
# The command sets a user agent, because Wikimedia rejects clients that send none.
CURL = "curl --fail --location --create-dirs --user-agent storycloze"


@dataclass(frozen=True)
class RunOptions:
    """The options of the run that requested a report, without credentials."""

    stage: str
    data: str
    preset: str
    # The settings that differ from the preset's.
    changed: Settings
    # The `--use` options, and the artifacts supplied through `--use` and `continue_from`.
    used: list[str]
    external: list[DataFile]
    # The source that `fetch` recorded for each of the run's files, by SHA-256 hash.
    origins: Origins


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What a reader needs to reproduce a report, a model card, a comparison or an audit."""

    installation: Installation
    preset: str = ""
    # Empty if the run's options were not recorded.
    command: str = ""
    # The settings that differ from the preset's.
    changed_settings: list[Row] = field(default_factory=list)
    # The folder and the source of each data set.
    layout: list[Row] = field(default_factory=list)
    # Shell commands that download the files which `fetch` recorded.
    downloads: str = ""
    # The files that the command expects in the current folder, apart from data: for example, the user's code.
    own_files: list[str] = field(default_factory=list)
    # The name, size and hash of each input file.
    inputs: list[Row] = field(default_factory=list)
    libraries: list[Row] = field(default_factory=list)


def provenance_of_run(run: RunOptions, manifests: Manifests, libraries: Iterable[Library]) -> Provenance:
    """Returns the provenance of a run's stages, which were built with these libraries and models."""
    distinct_libraries = sorted(set(libraries))
    by_role = raw_files(manifests)
    settings = _portable_settings(run, by_role)
    return Provenance(
        installation=installation(distinct_libraries),
        preset=run.preset,
        command=_command_to_repeat(run, settings),
        changed_settings=setting_rows(settings),
        layout=_data_layout(run, by_role),
        downloads=_download_commands(run, by_role),
        own_files=list(dict.fromkeys([*_expected_files(run, settings), *_files_read(manifests)])),
        inputs=input_rows(by_role | {"a given artifact": run.external}),
        libraries=[{"library or model": name, "version": version} for name, version in distinct_libraries],
    )


def recorded_libraries(manifests: Manifests) -> list[Library]:
    return [library for manifest in manifests.values() for library in manifest.libraries.items()]


def without_location(text: str) -> str:
    """Shortens a URL, or a path outside the current folder, to its last component. Other text is unchanged.

    The text may be a `KEY=VALUE` assignment. The `source` setting of a set or a corpus is never shortened.
    """
    prefix, path = re.fullmatch(r"(hf:|[\w.-]+=|)(.*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
    if prefix.endswith(".source="):
        return text
    if path.startswith(("/", "~", "../")):
        return prefix + (files.name_of(path.rstrip("/")) or path)
    return prefix + without_url(path)


def without_url(text: str) -> str:
    """Replaces each URL by its file's name, since the rest of a URL may be secret, such as an access token."""
    return re.sub(r"""[\w+:-]+://[^\s'"]+""", lambda url: files.name_of(url[0].partition("#")[0]), text)


def without_locations(value: Any) -> Any:
    """Applies `without_location` to every string in a dictionary of settings, or in one setting's value."""
    if isinstance(value, dict):
        # A regular expression may look like a path or a URL.
        verbatim = {key for key in value if key.endswith(".source") or key == "pattern"}
        return {key: item if key in verbatim else without_locations(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_locations, value))
    return without_location(value) if isinstance(value, str) else value


def _is_sample(path: str) -> bool:
    return path == SAMPLE_NAME or files.absolute(path) == SAMPLE


def _path_key(role: str, run: RunOptions) -> str | None:
    """Returns the changed setting that gives the path of a corpus or a set, if there is one."""
    keys = [f"data.{role}", field_key("corpora", role, "path"), field_key("sets", role, "path")]
    keys += ["data.cloze"] if role in SPLITS else []
    return next((key for key in keys if run.changed.get(key) not in (None, "", NONE)), None)


def _folder_of(role: str, run: RunOptions) -> str:
    """Returns the folder for the files of a corpus or a set, or an empty string for the bundled sample."""
    key = _path_key(role, run)
    if not key and (not run.data or _is_sample(run.data)):
        return ""
    return f"{DATA_FOLDER}/{'cloze' if role in SPLITS and key in (None, 'data.cloze') else role}"


def _portable_settings(run: RunOptions, by_role: DataFiles) -> Settings:
    """Returns the changed settings, with the author's paths replaced by the folders that `_data_layout` lists."""
    settings = without_locations(run.changed)
    for key, value in run.changed.items():
        role = key.split(".")[1]
        if key.endswith(".continue_from") and value:
            settings[key] = f"{GIVEN_FOLDER}/{key}"
        elif key.endswith(".answers_path") and value:
            settings[key] = f"{_folder_of(role, run)}/{files.name_of(value)}"
        elif (is_data_setting(key) or key == "data.vectors") and value not in ("", NONE):
            is_one_file = (key.startswith("sets.") or role in (*SPLITS, "vectors")) and role in by_role
            settings[key] = (
                f"{DATA_FOLDER}/{role}/{by_role[role][0]['name']}" if is_one_file else f"{DATA_FOLDER}/{role}"
            )
    return settings


def _data_layout(run: RunOptions, by_role: DataFiles) -> list[Row]:
    """Returns a row for each corpus and set, with its folder and its source."""
    rows = []
    for role, data_files in by_role.items():
        folder = _folder_of(role, run)
        rows.append(
            {
                "folder": f"{folder}/" if folder else "(bundled with storycloze)",
                "used as": role,
                "files": f"{len(data_files):,}",
                "source": _source_of(role, data_files, run) if folder else "the bundled sample",
            }
        )
    return rows


def _source_of(role: str, data_files: list[DataFile], run: RunOptions) -> str:
    """Returns the sources that `fetch` recorded and that the user stated. A source is never guessed."""
    origins = [run.origins[file["digest"]] for file in data_files if file["digest"] in run.origins]
    sources = list(dict.fromkeys(f"{origin['source']}. Terms: {origin['terms']}." for origin in origins))
    stated = run.changed.get(f"corpora.{role}.source") or run.changed.get(f"sets.{role}.source")
    if not origins:
        return stated or ASK_THE_AUTHOR
    if unrecorded := len(data_files) - len(origins):
        sources.append(f"For {unrecorded:,} of the files: {stated or ASK_THE_AUTHOR}.")
    elif stated:
        sources.append(stated)
    return " ".join(sources)


def _download_commands(run: RunOptions, by_role: DataFiles) -> str:
    """Returns a curl command for each fetched file. `fetch` is not suggested, as it might now select other files."""
    commands = []
    for role, data_files in by_role.items():
        for file in data_files:
            if (origin := run.origins.get(file["digest"])) and (folder := _folder_of(role, run)):
                target = f"{folder}/{file['name']}"
                commands.append(f"{CURL} {shlex.join(['--output', target, '--url', origin['url']])}")
    return "\n".join(commands)


def _command_to_repeat(run: RunOptions, portable: Settings) -> str:
    """Returns a command that needs no settings file, and omits options that cannot change a result."""
    options = [("--data", SAMPLE_NAME if _is_sample(run.data) else DATA_FOLDER)] if run.data else []
    options.append(("--preset", run.preset))
    options += [("--set", f"{key}={as_typed(value)}") for key, value in portable.items()]
    options += [("--use", f"{stage}={GIVEN_FOLDER}/{stage}") for stage in (use.partition("=")[0] for use in run.used)]
    return " \\\n  ".join([f"storycloze run {run.stage}", *map(shlex.join, options)])


def _expected_files(run: RunOptions, portable: Settings) -> list[str]:
    """Returns the files and folders, other than data, that the command expects in the current folder."""
    given = [f"{GIVEN_FOLDER}/{use.partition('=')[0]}" for use in run.used]
    given += [value for key, value in portable.items() if key.endswith(".continue_from") and value]
    return [*given, *_user_files(run.changed, portable)]


def _user_files(changed: Settings, portable: Settings) -> Iterable[str]:
    for key, value in changed.items():
        if key.endswith((".scorer", ".architecture", ".function")) and is_user_class(value):
            yield file_of(portable[key])
        elif key.endswith(".files"):
            yield from portable[key]
        elif "filters." in key and key.endswith(".options"):
            paths = {name for name, item in option_values(value) if isinstance(item, str) and os.path.isfile(item)}
            yield from (item for name, item in option_values(portable[key]) if name in paths)
        elif key.endswith(".model") and os.path.isdir(value):
            yield portable[key]


def _files_read(manifests: Manifests) -> list[str]:
    """Returns the files that the user's own code opened."""
    reads = (read for manifest in manifests.values() for read in manifest.reads)
    return [without_location(read.name) for read in reads if not read.is_listing and read.digest != ABSENT]


def setting_rows(changed: Settings) -> list[Row]:
    return [{"setting": key, "value": as_typed(value)} for key, value in changed.items()]


def as_typed(value: Any) -> str:
    """Formats a value as `--set` reads it."""
    is_bare = isinstance(value, str) and value == value.strip() and not value.startswith(("'", '"'))
    return value if is_bare else _toml(value)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
