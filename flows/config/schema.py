"""The schema of the settings.

A section has fixed keys, such as `pretrain.steps`. The tables (`corpora`, `filters`, `sets` and `systems`) have rows
that the user names: `sets.mine.path` is the field `path` of the row `mine`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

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
    FilterSettings,
    PairsSettings,
    SegmentSettings,
    SetSettings,
    StoriesSettings,
)

# Maps dotted keys to values, as in `{"pretrain.steps": 500}`. Settings are loaded, overridden, compared, hashed and
# stored in this form. To read a particular setting, use `section_of`, `corpora_of` or `sets_of`.
Settings = dict[str, Any]
Section = TypeVar("Section")


@dataclass(frozen=True)
class DataSettings:
    wikipedia: str = setting(
        "", "A file, folder, glob or URL to read instead of `wikipedia/`, or `none` to skip it.", operational=True
    )
    books: str = setting(
        "", "A file, folder, glob or URL to read instead of `books/`, or `none` to skip it.", operational=True
    )
    rocstories: str = setting(
        "", "A file, folder, glob or URL to read instead of `rocstories/`, or `none` to skip it.", operational=True
    )
    cloze: str = setting(
        "",
        "A file, folder, glob or URL to read instead of `cloze/`, or `none` to skip it. "
        "Each file's name says whether it is the validation or the test set.",
        operational=True,
    )
    validation: str = setting("", "The file of the validation set, or `none`.", operational=True)
    test: str = setting("", "The file of the test set, or `none`.", operational=True)
    vectors: str = setting("", "A GloVe text file of word vectors.", operational=True)


@dataclass(frozen=True)
class ReportSettings:
    systems: tuple[str, ...] = setting(
        (), "The systems to show. By default, the main model, the dual encoder, the UW systems and the quick baselines."
    )


@dataclass(frozen=True)
class StudySettings:
    systems: tuple[str, ...] = setting((), "The systems to show. By default, all of them.")
    seeds: int = setting(
        1, "The number of seeds with which each network is trained. Also applies to `report`.", minimum=1, maximum=100
    )


@dataclass(frozen=True)
class SystemSettings:
    about: str = setting("", "The system's description in the report.")
    published: str = setting("", "The system's published accuracy, in percent, and where it was published.")
    differs: str = setting(
        "", "How this implementation differs from the published system, apart from its size, data and scoring rule."
    )
    like: str = setting("", "Another system from which this one inherits its fields and settings.")
    scorer: str = setting(
        "", "The scorer class, as `file.py:Class`. By default, the fine-tuned network scores endings."
    )
    members: dict[str, Any] = setting(
        {}, "For an ensemble, the weight of each member system. The members' default scores are weighted and summed."
    )
    options: dict[str, Any] = setting({}, "Keyword arguments for the scorer class.")
    libraries: tuple[str, ...] = setting(
        (), "Python packages that the system needs. Their versions become part of its cache keys."
    )
    files: tuple[str, ...] = setting(
        (),
        "Files, folders or globs that the system reads in a way that Python cannot observe, such as from native code.",
    )
    fitted_on: str = setting("", "The data that the system is fitted on: `pairs`, `stories`, or any set but `test`.")
    supervised: bool = setting(
        False, "Fit the system on the answers of a set: `validation`, unless `fitted_on` names another."
    )
    needs: tuple[str, ...] = setting((), "The stages whose output folders the scorer reads.")
    reads: tuple[str, ...] = setting((), "The sections of settings that the scorer reads.")
    sets: tuple[str, ...] = setting((), "The sets that the system is evaluated on. By default, all of them.")
    independent: bool = setting(False, "Start from the default settings, instead of from the main model's settings.")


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
TABLES: dict[str, type] = {
    "corpora": CorpusSettings,
    "filters": FilterSettings,
    "sets": SetSettings,
    "systems": SystemSettings,
}
# The sections that are TrainSettings.
TRAINED = ("pretrain", "finetune", "tune")
# The built-in corpora and sets keep their paths in the `data` section. This maps each row's key to the key to use.
BUILT_IN_PATHS = {
    "corpora.wikipedia.path": "data.wikipedia",
    "corpora.books.path": "data.books",
    "sets.validation.path": "data.validation",
    "sets.test.path": "data.test",
}

ROW_KEY = re.compile(r"(?P<table>corpora|filters|sets|systems)\.(?P<row>[a-z0-9_-]+)\.(?P<field>\w+)")
# Matches a setting that is overridden for one system, such as `systems.mine.set.pretrain.steps`. All systems share the
# settings for data, cases, reports and hardware, so those cannot be overridden. The exception is a corpus's weight.
OVERRIDE_KEY = re.compile(
    r"systems\.(?P<row>[a-z0-9_-]+)\.set\."
    r"(?P<key>corpora\.[^.]+\.weight|(?!data|cloze|report|study|beam|compute|corpora|sets|systems).+)"
)

# The declaration of every setting, as in `_DECLARATIONS["pretrain"]["steps"]` or `_DECLARATIONS["sets"]["path"]`.
_DECLARATIONS = {name: settings_of(kind) for name, kind in (SECTIONS | TABLES).items()}
FIELDS = {f"{section}.{name}": declared for section in SECTIONS for name, declared in _DECLARATIONS[section].items()}


def field_key(table: str, row: str, field: str) -> str:
    """Returns the dotted key of a row's field."""
    key = f"{table}.{row}.{field}"
    return BUILT_IN_PATHS.get(key, key)


def setting_for(key: str) -> Setting | None:
    """Returns the declaration of the setting with this dotted key, or None if there is no such setting."""
    if override := OVERRIDE_KEY.fullmatch(key):
        return setting_for(override["key"])
    if key not in BUILT_IN_PATHS and (row := ROW_KEY.fullmatch(key)):
        return _DECLARATIONS[row["table"]].get(row["field"])
    return FIELDS.get(key)


def is_operational(key: str) -> bool:
    """Returns whether the setting only controls how or where work runs, and so is left out of cache keys."""
    return bool((declared := setting_for(key)) and declared.operational)


def section_of(settings: Settings, name: str, kind: type[Section]) -> Section:
    """Returns one section as its dataclass, as in `section_of(settings, "compute", ComputeSettings).image`."""
    return kind(**by_section(settings, [name])[name])


def corpora_of(settings: Settings) -> dict[str, CorpusSettings]:
    return {name: CorpusSettings(**row) for name, row in rows_of(settings, "corpora").items()}


def sets_of(settings: Settings) -> dict[str, SetSettings]:
    return {name: SetSettings(**row) for name, row in rows_of(settings, "sets").items()}


def model_of(settings: Settings, section: str) -> str:
    """Returns the pretrained model that a section such as `lm` or `tagger` names."""
    typed: TaggerSettings | LmSettings | NliSettings | EncoderSettings = section_of(
        settings, section, SECTIONS[section]
    )
    return typed.model


def named_systems(settings: Settings, stage: str) -> tuple[str, ...]:
    """Returns the systems that the settings list for the stage `report` or `study`. Other stages have none."""
    if stage == "report":
        return section_of(settings, "report", ReportSettings).systems
    if stage == "study":
        return section_of(settings, "study", StudySettings).systems
    return ()


def rows_of(settings: Settings, table: str) -> Sections:
    """Returns each row of `corpora`, `filters` or `sets` by name, with a value for every field."""
    matches = (ROW_KEY.fullmatch(key) for key in settings if key.startswith(table))
    return {
        row: {
            name: settings.get(field_key(table, row, name), declared.default)
            for name, declared in _DECLARATIONS[table].items()
        }
        for row in dict.fromkeys(match["row"] for match in matches if match)
    }


def row_sections(settings: Settings, table: str, *fields: str) -> Sections:
    """Returns the given fields of each row in a table, as in `{"sets.test": {"hold_out": True}}`."""
    return {
        f"{table}.{name}": {field: row[field] for field in fields} for name, row in rows_of(settings, table).items()
    }


def by_section(settings: Settings, names: Iterable[str]) -> Sections:
    """Returns the named sections in the nested form that stages receive, as in `{"pretrain": {"steps": 500}}`."""
    return {section: {name: settings[f"{section}.{name}"] for name in _DECLARATIONS[section]} for section in names}


def key_settings(sections: Sections) -> Settings:
    """Returns the settings that can change an output, and so go into a cache key."""
    flat = {f"{section}.{name}": value for section in sections for name, value in sections[section].items()}
    return {key: value for key, value in flat.items() if not is_operational(key)}


def machine_count(settings: Settings) -> int:
    """Returns the number of machines in torchrun's `--nnodes`. For a range such as 1:4, that is the maximum."""
    torchrun = section_of(settings, "compute", ComputeSettings).torchrun
    given = re.search(r"--nnodes[= ](?:\d+:)?(\d+)", " ".join(torchrun))
    return max(int(given[1]), 1) if given else 1


def expects_gpu(settings: Settings) -> bool:
    device = section_of(settings, "compute", ComputeSettings).device
    return device == "cuda" or (device == "auto" and driver_cuda_version() is not None)
