"""The schema of the settings: sections with fixed keys, and three tables whose rows a user names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from common.job import Sections
from common.nvidia import driver_cuda_version
from common.settings import Setting, setting, settings_of
from model.baselines.settings import ChainsSettings, CnnSettings, TaggerSettings, VectorsSettings
from model.pretrained.settings import EncoderSettings, LmSettings, NliSettings, TuneSettings
from model.settings import BpeSettings, ComputeSettings, EvaluateSettings, NetworkSettings, TrainSettings
from pipelines.settings import (
    BeamSettings,
    ClozeSettings,
    CorpusSettings,
    PairsSettings,
    SegmentSettings,
    SetSettings,
    StoriesSettings,
)

# By dotted key.
Settings = dict[str, Any]


@dataclass(frozen=True)
class DataSettings:
    wikipedia: str = setting("", "A file, folder, glob or URL instead of `wikipedia/`; or `none`.", operational=True)
    books: str = setting("", "Likewise for `books/`.", operational=True)
    rocstories: str = setting("", "Likewise for `rocstories/`.", operational=True)
    cloze: str = setting("", "Likewise for `cloze/`, whose files' names tell their split.", operational=True)
    validation: str = setting("", "The file of the validation set, or `none`.", operational=True)
    test: str = setting("", "The file of the test set, or `none`.", operational=True)
    vectors: str = setting("", "A GloVe text file of word vectors.", operational=True)


@dataclass(frozen=True)
class ReportSettings:
    systems: tuple[str, ...] = setting((), "The systems to show; by default the main one, UW's and the cheap ones.")


@dataclass(frozen=True)
class StudySettings:
    systems: tuple[str, ...] = setting((), "The systems to show; by default all.")
    seeds: int = setting(1, "How many times each network is trained, for `report` too.", minimum=1, maximum=100)


@dataclass(frozen=True)
class SystemSettings:
    about: str = setting("", "Its description in the report.")
    published: str = setting("", "Its published accuracy, in percent, and where that stands.")
    differs: str = setting("", "How it differs from the published system, besides its size, data and rule.")
    like: str = setting("", "A system whose fields and settings it starts from.")
    scorer: str = setting("", "Its class, as `file.py:Class`; by default the fine-tuned network.")
    options: dict[str, Any] = setting({}, "Keyword arguments for that class.")
    libraries: tuple[str, ...] = setting((), "Packages that it needs, whose versions are then in its keys.")
    files: tuple[str, ...] = setting(
        (), "Files, folders or globs that its code reads in a way that Python cannot observe, as native code does."
    )
    fitted_on: str = setting("", "What it is fitted on: `pairs`, `stories`, or a set other than `test`.")
    supervised: bool = setting(False, "It is fitted on a set's answers; on `validation` unless `fitted_on` says.")
    needs: tuple[str, ...] = setting((), "The stages whose folders its scorer reads.")
    reads: tuple[str, ...] = setting((), "The sections of settings that its scorer reads.")
    sets: tuple[str, ...] = setting((), "The sets that it scores; by default all.")
    independent: bool = setting(False, "It starts from the code's defaults, and not from the main model's settings.")


SECTIONS: dict[str, type] = {
    "data": DataSettings,
    "segment": SegmentSettings,
    "cloze": ClozeSettings,
    "stories": StoriesSettings,
    "pairs": PairsSettings,
    "bpe": BpeSettings,
    "network": NetworkSettings,
    "pretrain": TrainSettings,
    "finetune": TrainSettings,
    "evaluate": EvaluateSettings,
    "report": ReportSettings,
    "study": StudySettings,
    "tagger": TaggerSettings,
    "vectors": VectorsSettings,
    "chains": ChainsSettings,
    "cnn": CnnSettings,
    "lm": LmSettings,
    "tune": TuneSettings,
    "nli": NliSettings,
    "encoder": EncoderSettings,
    "beam": BeamSettings,
    "compute": ComputeSettings,
}
TABLES: dict[str, type] = {"corpora": CorpusSettings, "sets": SetSettings, "systems": SystemSettings}
# The sections that are TrainSettings.
TRAINED = ("pretrain", "finetune", "tune")
# The paths of the built-in corpora and sets are settings of `data`, and not fields of their rows.
BUILT_IN_PATHS = {
    "corpora.wikipedia.path": "data.wikipedia",
    "corpora.books.path": "data.books",
    "sets.validation.path": "data.validation",
    "sets.test.path": "data.test",
}

ROW_KEY = re.compile(r"(?P<table>corpora|sets|systems)\.(?P<row>[a-z0-9_-]+)\.(?P<field>\w+)")
# A system's value for another setting. All systems share the data, the cases and the machines.
OVERRIDE_KEY = re.compile(
    r"systems\.(?P<row>[a-z0-9_-]+)\.set\."
    r"(?P<key>corpora\.[^.]+\.weight|(?!data|cloze|report|study|beam|compute|corpora|sets|systems).+)"
)

_MEMBERS = {name: settings_of(kind) for name, kind in (SECTIONS | TABLES).items()}
FIELDS = {f"{section}.{name}": declared for section in SECTIONS for name, declared in _MEMBERS[section].items()}


def field_key(table: str, row: str, field: str) -> str:
    key = f"{table}.{row}.{field}"
    return BUILT_IN_PATHS.get(key, key)


def setting_for(key: str) -> Setting | None:
    if override := OVERRIDE_KEY.fullmatch(key):
        return setting_for(override["key"])
    if key not in BUILT_IN_PATHS and (row := ROW_KEY.fullmatch(key)):
        return _MEMBERS[row["table"]].get(row["field"])
    return FIELDS.get(key)


def is_operational(key: str) -> bool:
    return bool((declared := setting_for(key)) and declared.operational)


def rows_of(settings: Settings, table: str) -> Sections:
    """Returns each row of `corpora` or `sets` by name, with a value for every field."""
    matches = (ROW_KEY.fullmatch(key) for key in settings if key.startswith(table))
    return {
        row: {
            name: settings.get(field_key(table, row, name), declared.default)
            for name, declared in _MEMBERS[table].items()
        }
        for row in dict.fromkeys(match["row"] for match in matches if match)
    }


def row_sections(settings: Settings, table: str, *fields: str) -> Sections:
    """Returns these fields of each row, as sections for a job."""
    return {
        f"{table}.{name}": {field: row[field] for field in fields} for name, row in rows_of(settings, table).items()
    }


def by_section(settings: Settings, names: Iterable[str]) -> Sections:
    return {section: {name: settings[f"{section}.{name}"] for name in _MEMBERS[section]} for section in names}


def key_settings(sections: Sections) -> Settings:
    """Returns the settings that can change an output, and so go into a cache key."""
    flat = {f"{section}.{name}": value for section in sections for name, value in sections[section].items()}
    return {key: value for key, value in flat.items() if not is_operational(key)}


def machine_count(settings: Settings) -> int:
    """Returns torchrun's `--nnodes`, or the end of a range such as 1:4."""
    given = re.search(r"--nnodes[= ](?:\d+:)?(\d+)", " ".join(settings["compute.torchrun"]))
    return max(int(given[1]), 1) if given else 1


def expects_gpu(settings: Settings) -> bool:
    device = settings["compute.device"]
    return device == "cuda" or (device == "auto" and driver_cuda_version() is not None)
