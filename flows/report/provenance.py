"""How to get a run's data and repeat the run, with no path of the machine that made it."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from common import files
from common.tables import SPLITS
from common.user_code import file_of, is_user_class
from flows.config.origins import Origins
from flows.config.schema import Settings, field_key
from flows.config.sources import NONE, SAMPLE, SAMPLE_NAME, is_data_setting
from flows.store.keys import DataFile, DataFiles

# The folders in which a reader puts the data, and the artifacts that the run was given.
DATA, GIVEN = "data", "given"
ASK = "ask the author"
# Wikimedia refuses clients that do not say what they are.
CURL = "curl --fail --location --create-dirs --user-agent storycloze"


@dataclass(frozen=True)
class RunOptions:
    """The options of the run that asked for a report, without credentials."""

    stage: str
    data: str
    preset: str
    # The settings that differ from the preset's.
    changed: Settings
    # The `--use` options, and the artifacts that those and `continue_from` gave.
    used: list[str]
    external: list[DataFile]
    # What `fetch` recorded of the run's files, by SHA-256 hash.
    origins: Origins


def without_location(text: str) -> str:
    """Returns a URL, or a path that leaves the current folder, as its last part. Any other text stays as it is.

    The text may be an assignment. A set's or a corpus's `source` is the one location that a page shows.
    """
    prefix, path = re.fullmatch(r"(hf:|[\w.-]+=|)(.*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
    if prefix.endswith(".source="):
        return text
    if path.startswith(("/", "~", "../")):
        return prefix + (files.name_of(path.rstrip("/")) or path)
    return prefix + without_url(path)


def without_url(text: str) -> str:
    """Replaces each URL by its file's name, since any other part of a URL may give access to the file."""
    return re.sub(r"""[\w+:-]+://[^\s'"]+""", lambda url: files.name_of(url[0].partition("#")[0]), text)


def without_locations(value: Any) -> Any:
    """Applies `without_location` to settings, or to the value of one."""
    if isinstance(value, dict):
        return {key: item if key.endswith(".source") else without_locations(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_locations, value))
    return without_location(value) if isinstance(value, str) else value


def _is_sample(path: str) -> bool:
    return path == SAMPLE_NAME or files.absolute(path) == SAMPLE


def _path_key(role: str, run: RunOptions) -> str | None:
    """Returns the changed setting that names a role's files, if any does."""
    keys = [f"data.{role}", field_key("corpora", role, "path"), field_key("sets", role, "path")]
    keys += ["data.cloze"] if role in SPLITS else []
    return next((key for key in keys if run.changed.get(key) not in (None, "", NONE)), None)


def _folder_of(role: str, run: RunOptions) -> str:
    """Returns where a reader puts a role's files, or nothing for the sample."""
    key = _path_key(role, run)
    if not key and (not run.data or _is_sample(run.data)):
        return ""
    return f"{DATA}/{'cloze' if role in SPLITS and key in (None, 'data.cloze') else role}"


def portable_settings(run: RunOptions, by_role: DataFiles) -> Settings:
    """Returns the changed settings, with their paths in the layout that `data_layout` shows."""
    settings = without_locations(run.changed)
    for key, value in run.changed.items():
        role = key.split(".")[1]
        if key.endswith(".continue_from") and value:
            settings[key] = f"{GIVEN}/{key}"
        elif key.endswith(".answers_path") and value:
            settings[key] = f"{_folder_of(role, run)}/{files.name_of(value)}"
        elif (is_data_setting(key) or key == "data.vectors") and value not in ("", NONE):
            is_one_file = (key.startswith("sets.") or role in (*SPLITS, "vectors")) and role in by_role
            settings[key] = f"{DATA}/{role}/{by_role[role][0]['name']}" if is_one_file else f"{DATA}/{role}"
    return settings


def data_layout(run: RunOptions, by_role: DataFiles) -> list[dict[str, str]]:
    """Returns a row for each role, with its folder and where its files came from."""
    rows = []
    for role, found in by_role.items():
        folder = _folder_of(role, run)
        rows.append(
            {
                "folder": f"{folder}/" if folder else "none",
                "for": role,
                "files": f"{len(found):,}",
                "from": _source_of(role, found, run) if folder else "the bundled sample",
            }
        )
    return rows


def _source_of(role: str, found: list[DataFile], run: RunOptions) -> str:
    """Returns what `fetch` recorded and what the user stated. Nothing else is known of a file's source."""
    origins = [run.origins[file["digest"]] for file in found if file["digest"] in run.origins]
    sources = list(dict.fromkeys(f"{origin['source']}. Terms: {origin['terms']}." for origin in origins))
    stated = run.changed.get(f"corpora.{role}.source") or run.changed.get(f"sets.{role}.source")
    if not origins:
        return stated or ASK
    if unrecorded := len(found) - len(origins):
        sources.append(f"For {unrecorded:,} of the files: {stated or ASK}.")
    elif stated:
        sources.append(stated)
    return " ".join(sources)


def download_commands(run: RunOptions, by_role: DataFiles) -> str:
    """Returns a command for each file that `fetch` recorded. `fetch` itself might now choose other files."""
    commands = []
    for role, found in by_role.items():
        for file in found:
            if (origin := run.origins.get(file["digest"])) and (folder := _folder_of(role, run)):
                target = f"{folder}/{file['name']}"
                commands.append(f"{CURL} {shlex.join(['--output', target, '--url', origin['url']])}")
    return "\n".join(commands)


def command_to_repeat(run: RunOptions, by_role: DataFiles) -> str:
    """Returns a command that needs no settings file, without what cannot change a result, such as the store."""
    options = [("--data", SAMPLE_NAME if _is_sample(run.data) else DATA)] if run.data else []
    options.append(("--preset", run.preset))
    options += [("--set", f"{key}={as_typed(value)}") for key, value in portable_settings(run, by_role).items()]
    options += [("--use", f"{stage}={GIVEN}/{stage}") for stage in (use.partition("=")[0] for use in run.used)]
    return " \\\n  ".join([f"storycloze run {run.stage}", *map(shlex.join, options)])


def needs_own_files(run: RunOptions, portable: Settings) -> list[str]:
    """Returns the files and folders, other than data, that the command expects in the current folder."""
    given = [f"{GIVEN}/{use.partition('=')[0]}" for use in run.used]
    given += [value for key, value in portable.items() if key.endswith(".continue_from") and value]
    return [*given, *_user_files(run.changed, portable)]


def _user_files(changed: Settings, portable: Settings) -> Iterable[str]:
    for key, value in changed.items():
        if key.endswith((".scorer", ".architecture")) and is_user_class(value):
            yield file_of(portable[key])
        elif key.endswith(".model") and os.path.isdir(value):
            yield portable[key]


def setting_rows(changed: Settings) -> list[dict[str, str]]:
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
