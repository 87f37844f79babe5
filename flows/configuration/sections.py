"""Which settings there are: sections, each with fixed keys, and three tables, whose rows a user names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from common.settings import Setting, setting, settings_of
from model.baselines.settings import ChainsSettings, CnnSettings, TaggerSettings, VectorsSettings
from model.pretrained.settings import LmSettings, NliSettings, TuneSettings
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
# By section, as a job has them. A table's row is a section too, such as `corpora.news`.
Sections = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class DataSettings:
    rocstories: str = setting("", "A file, folder, glob or URL instead of `rocstories/`; or `none`.", operational=True)
    cloze: str = setting("", "Likewise for `cloze/`, whose files' names tell their split.", operational=True)
    vectors: str = setting("", "A GloVe text file of word vectors.", operational=True)


@dataclass(frozen=True)
class ReportSettings:
    systems: tuple[str, ...] = setting((), "The systems to show; by default the main one, UW's and the cheap ones.")


@dataclass(frozen=True)
class StudySettings:
    systems: tuple[str, ...] = setting((), "The systems to show; by default all.")
    seeds: int = setting(1, "How many times each network is trained, for `report` too.", least=1, most=100)


@dataclass(frozen=True)
class SystemSettings:
    about: str = setting("", "Its description in the report.")
    published: str = setting("", "Its published accuracy, in percent, and where that stands.")
    like: str = setting("", "A system whose fields and settings it starts from.")
    scorer: str = setting("", "Its class, as `file.py:Class`; by default the fine-tuned network.")
    options: dict[str, Any] = setting({}, "Keyword arguments for that class.")
    libraries: tuple[str, ...] = setting((), "Packages that it needs, whose versions are then in its keys.")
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
    "beam": BeamSettings,
    "compute": ComputeSettings,
}
TABLES: dict[str, type] = {"corpora": CorpusSettings, "sets": SetSettings, "systems": SystemSettings}
# The sections that are TrainSettings.
TRAINED = ("pretrain", "finetune", "tune")
# These fields of the built-in rows have a second key. Their values are kept under it, as stored artifacts have them.
SHORT_KEYS = {
    "corpora.wikipedia.path": "data.wikipedia",
    "corpora.books.path": "data.books",
    "corpora.wikipedia.weight": "pretrain.wikipedia_weight",
    "corpora.books.weight": "pretrain.books_weight",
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
FIELDS: dict[str, Setting] = {
    **{short: _MEMBERS[key.partition(".")[0]][key.rpartition(".")[2]] for key, short in SHORT_KEYS.items()},
    **{f"{section}.{name}": declared for section in SECTIONS for name, declared in _MEMBERS[section].items()},
}


def canonical(key: str) -> str:
    """The one that a setting's value is kept under."""
    if override := OVERRIDE_KEY.fullmatch(key):
        return f"systems.{override['row']}.set.{canonical(override['key'])}"
    return SHORT_KEYS.get(key, key)


def setting_for(key: str) -> Setting | None:
    if override := OVERRIDE_KEY.fullmatch(key):
        return setting_for(override["key"])
    if row := ROW_KEY.fullmatch(key):
        return _MEMBERS[row["table"]].get(row["field"])
    return FIELDS.get(key)


def is_operational(key: str) -> bool:
    return bool((declared := setting_for(key)) and declared.operational)


def rows_of(settings: Settings, table: str) -> Sections:
    """Of `corpora` or `sets`: by name, each row's value for every field."""
    matches = (ROW_KEY.fullmatch(key) for key in settings if key.startswith(table))
    return {
        row: {
            name: settings.get(canonical(f"{table}.{row}.{name}"), declared.default)
            for name, declared in _MEMBERS[table].items()
        }
        for row in dict.fromkeys(match["row"] for match in matches if match)
    }


def row_sections(settings: Settings, table: str, *fields: str) -> Sections:
    """These fields of each row, for a job."""
    return {
        f"{table}.{name}": {field: row[field] for field in fields} for name, row in rows_of(settings, table).items()
    }


def by_section(settings: Settings, names: Iterable[str]) -> Sections:
    return {section: {name: settings[f"{section}.{name}"] for name in _MEMBERS[section]} for section in names}


def shaping(sections: Sections) -> Settings:
    """The values that can change an output."""
    flat = {canonical(f"{section}.{name}"): value for section in sections for name, value in sections[section].items()}
    return {key: value for key, value in flat.items() if not is_operational(key)}
