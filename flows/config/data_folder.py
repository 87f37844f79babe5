"""Decides whether a run reads the user's data or the bundled sample, and which preset suits that data."""

import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from common import files
from common.tables import SPLITS
from flows.config.load import DEFAULT_PRESET, SAMPLE_PRESET
from flows.config.schema import Settings

SAMPLE = str(Path(__file__).parent.parent / "sample")
# This value of `--data` selects the bundled sample, even if the settings also name the user's own files.
SAMPLE_NAME = "builtin:sample"
# As the path of a corpus or a set, this value turns the corpus or set off.
NONE = "none"


def is_data_setting(key: str) -> bool:
    """Returns whether the setting holds the path of a corpus, the stories or a set."""
    if key.startswith("data."):
        return key != "data.vectors"
    return bool(re.fullmatch(r"(corpora|sets)\.[^.]+\.path", key))


def is_set_setting(path_key: str) -> bool:
    """Returns whether a data setting holds the path of a set of cases, rather than of training text."""
    return path_key.startswith("sets.") or path_key in (f"data.{split}" for split in SPLITS)


def data_folder(data: str | None, used_urls: Collection[str], settings: Settings) -> str:
    """Returns the folder that `--data` names, which defaults to the bundled sample.

    Without `--data`, a run that uses any of the user's own data or models gets "" instead of the sample.
    """
    if data:
        return SAMPLE if data == SAMPLE_NAME else files.absolute(data)
    artifacts = [*used_urls, *_continued_models(settings)]
    return SAMPLE if not _keys_with_files(settings) and all(map(_is_from_sample, artifacts)) else ""


def default_preset(data: str | None, used_urls: Collection[str], given: Settings) -> str:
    """Returns the sample's short preset if all training text is the bundled sample. `given` has the user's settings."""
    # An existing artifact may hold the user's text, even if its run also used the sample.
    starts_from_artifact = used_urls or _continued_models(given)
    has_own_text = data_folder(data, [], given) != SAMPLE or not all(map(is_set_setting, _keys_with_files(given)))
    # The sample's learning rate and batch size suit only its own short schedule.
    has_own_schedule = "pretrain.steps" in given
    return DEFAULT_PRESET if starts_from_artifact or has_own_text or has_own_schedule else SAMPLE_PRESET


def _keys_with_files(settings: Settings) -> list[str]:
    return [key for key, value in settings.items() if is_data_setting(key) and value not in ("", NONE)]


def _continued_models(settings: Settings) -> list[str]:
    return [value for key, value in settings.items() if key.endswith(".continue_from") and value]


def _is_from_sample(artifact: str) -> bool:
    # Also look in the parent folder, because the path may be an artifact's `best/` subfolder.
    for folder in (files.absolute(artifact), posixpath.dirname(files.absolute(artifact))):
        with suppress(OSError, ValueError, KeyError, TypeError):
            return files.read_json(f"{folder}/manifest.json")["sample"]
    return False
