"""Loads the settings. Later sources take precedence: the defaults, a preset, a TOML file, and then `--set`.

A preset is one of the bundled settings files in `presets/`, such as `demo`.
"""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from common import files
from common.errors import InputError
from common.migrations import current_key
from common.redaction import remember_secrets
from common.settings import settings_of
from flows.config.schema import BUILT_IN_PATHS, FIELDS, OVERRIDE_KEY, ROW_KEY, TABLES, Settings, section_of, setting_for
from flows.config.suggest import nearest_key, nearest_name
from pipelines.reading.encoding import decode
from pipelines.settings import PairsSettings

FOLDER = Path(__file__).parent
PRESETS = FOLDER / "presets"
DEFAULT_PRESET = "demo"
# The default for a run on the bundled sample. Its file lists only the differences from DEFAULT_PRESET.
SAMPLE_PRESET = "sample"
# The files that declare the built-in corpora, sets and systems.
BUILT_IN_FILES = (FOLDER / "data.toml", FOLDER / "systems.toml")


def load_settings(preset: str, config: str | None, assignments: Iterable[str]) -> Settings:
    """Returns every setting by dotted key, given a preset's name, a TOML file, and `key=value` assignments."""
    presets = sorted(path.stem for path in PRESETS.glob("*.toml"))
    if preset not in presets:
        raise InputError(f"There is no preset {preset!r}. Choose one of: {', '.join(presets)}.")
    settings = dict(built_in_settings())
    for name in [DEFAULT_PRESET, SAMPLE_PRESET] if preset == SAMPLE_PRESET else [preset]:
        _assign(settings, _file_values(str(PRESETS / f"{name}.toml")))
    _assign(settings, given_values(config, assignments))
    pairs = section_of(settings, "pairs", PairsSettings)
    if pairs.min_words > pairs.max_words:
        raise InputError("pairs.min_words is above pairs.max_words, which leaves no pairs. Change one of them.")
    remember_secrets(settings)
    return settings


def given_values(config: str | None, assignments: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Yields the validated key and value of each setting in the TOML file `config`, then of each assignment."""
    if config:
        yield from _file_values(config)
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment} gives no value. Write it as --set section.name=value.")
        yield _checked_entry(key, _parse_value(key, text), "--set")


@cache
def built_in_settings() -> Settings:
    """Returns the settings before any preset is applied."""
    settings = {key: declared.default for key, declared in FIELDS.items()}
    for path in BUILT_IN_FILES:
        _assign(settings, _file_values(str(path)))
    return settings


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(known), n=1, cutoff=0)[0]


def _file_values(url: str) -> Iterator[tuple[str, Any]]:
    try:
        if (text := decode(files.read_bytes(url))) is None:
            raise InputError(f"The settings file {url} is not text. Check --config.")
        tables = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the settings file {url} ({type(error).__name__}). Check --config.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{url} is not valid TOML: {error}. Fix that line.") from None
    for key, value in _flattened(tables):
        yield _checked_entry(key, value, url)


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = prefix + name
        if value == {} and re.fullmatch(r"(corpora|sets)\.[^.]+", key) and setting_for(f"{key}.path"):
            yield f"{key}.path", ""  # An empty TOML table, such as `[sets.mine]`, still declares the set or corpus.
        elif value == {} and re.fullmatch(r"filters\.[^.]+", key):
            yield f"{key}.function", ""  # Declare the filter, so that its missing function is reported.
        elif isinstance(value, dict) and not setting_for(key):
            yield from _flattened(value, f"{key}.")
        else:
            yield key, value


def _is_dict_setting(key: str) -> bool:
    return bool((declared := setting_for(key)) and declared.kind is dict)


def _parse_value(key: str, text: str) -> Any:
    """Parses a TOML value, except that a string needs no quotes and a list of strings needs no brackets."""
    kind = declared.kind if (declared := setting_for(key)) else None
    # Options of a user's code have no declared type. TOML rejects `False`, which would then remain a truthy string.
    is_boolean = kind is bool or (kind is None and text in ("True", "False"))
    try:
        value = tomllib.loads(f"value = {text.lower() if is_boolean else text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    if kind is tuple and isinstance(value, str):
        return [item.strip() for item in value.strip("[]").split(",") if item.strip()]
    return text if kind is str and not isinstance(value, str) else value


def _assign(settings: Settings, values: Iterable[tuple[str, Any]]) -> None:
    """Updates the settings. A dict, such as `network.options`, is merged with the old dict instead of replacing it."""
    for key, value in values:
        settings[key] = settings.get(key, {}) | value if _is_dict_setting(key) else value


def _checked_entry(key: str, value: Any, origin: str) -> tuple[str, Any]:
    """Returns a setting's key and validated value. `network.options.x=1` becomes ("network.options", {"x": 1})."""
    parent, _, option = key.rpartition(".")
    if _is_dict_setting(parent):
        return parent, _checked_value(parent, {option: value}, origin)
    return key, _checked_value(key, value, origin)


def _checked_value(key: str, value: Any, origin: str) -> Any:
    if not (declared := setting_for(key)):
        raise InputError(f"{origin}: there is no setting {key}. {_hint_for_unknown(key)}")
    if declared.kind is tuple and isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = tuple(value)
    elif declared.kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if wanted := declared.unmet_requirement(value):
        raise InputError(f"{origin}: {key} must be {wanted}, not {value!r}.")
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(
            f"{origin}: {key} cannot contain a date, a time or an infinite number. Put the value in quotes."
        ) from None
    return float(value) if declared.kind is float else value


def _hint_for_unknown(key: str) -> str:
    table = key.partition(".")[0]
    if current_key(key) != key:
        return f"Set {current_key(key)}."
    if key in BUILT_IN_PATHS:
        return f"Set {BUILT_IN_PATHS[key]}."
    if row := ROW_KEY.fullmatch(key):
        return f"Did you mean {nearest_name(row['field'], settings_of(TABLES[table]))}?"
    if override := OVERRIDE_KEY.fullmatch(key):
        return f"Did you mean set.{nearest_key(override['key'], FIELDS)}?"
    if table == "systems" and ".set." in key:
        return "A system can override only the settings for how it is trained and scored."
    if table in TABLES:
        return f"Write it as {table}.NAME.FIELD, with a name of lower-case letters, digits, dashes and underscores."
    row_keys = [f"{name}.NAME.{field}" for name, kind in TABLES.items() for field in settings_of(kind)]
    return f"Did you mean {nearest_key(key, [*FIELDS, *row_keys])}?"
