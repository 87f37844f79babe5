"""Declares a stage: one cached step of the pipeline. Nothing here imports or runs the code that a stage names."""

import fnmatch
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from common.job import Counts, Sections
from common.migrations import OLD_USER_CODE
from common.versions import library_version
from flows.config.schema import SECTIONS, Settings, key_settings
from flows.config.systems import MAIN
from model.evaluation.registry import SystemSpec
from model.settings import TrainSettings

# The files in which a model folder keeps its copy of a user's code.
USER_CODE = ("code.json", "code/*", *OLD_USER_CODE)


@dataclass(frozen=True)
class StageId:
    """The parts of a stage's name, such as `segment-books` or `finetune-scratch`."""

    # What the stage does, such as `segment`, `finetune` or `evaluate`.
    role: str
    corpus: str = ""
    # The system's name, and any seed, such as `scratch-seed-1`. Empty for a stage that the main model uses.
    variant: str = ""

    @classmethod
    def evaluation(cls, system: str) -> "StageId":
        return cls("evaluate", variant="" if system == MAIN else system)

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.role, self.corpus, self.variant]))

    @property
    def input_name(self) -> str:
        """Returns this stage's key in a later job's `inputs`: `finetune` for both `finetune` and `finetune-scratch`."""
        return replace(self, variant="").name


def role_of(stage_name: str) -> str:
    return stage_name.partition("-")[0]


class StageKind(Enum):
    PLAIN = auto()
    BEAM = auto()
    # Trains a network, perhaps under torchrun or in Docker.
    TRAINING = auto()
    # Fits a system, or scores with one.
    SCORING = auto()
    # Shows the settings and counts of everything upstream.
    REPORT = auto()


@dataclass(frozen=True)
class StageCode:
    # The dotted name of a function that takes a Job and fills its output folder.
    function: str
    # The dotted name of a quick function that rejects bad input before any stage runs.
    check: str = ""
    # The classes that the function loads: dotted names, or a user's `file.py:Class` or `file.py:function`.
    classes: tuple[str, ...] = ()
    # The paths or globs of the data files that a user's code reads, such as those in `systems.NAME.files`.
    files: tuple[str, ...] = ()
    # The Python packages whose major and minor versions are in the cache key.
    libraries: tuple[str, ...] = ()
    # The names or folders of the pretrained models whose versions are in the cache key.
    models: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stage:
    id: StageId
    kind: StageKind
    code: StageCode
    # Glob patterns of the files that the stage must write. A folder passed to `--use` must match the first pattern.
    outputs: tuple[str, ...]
    # Glob patterns of every other file that it may write. `gc` removes only files that match a declared pattern.
    optional_outputs: tuple[str, ...] = ()
    settings: Sections = field(default_factory=dict)
    # The function's keyword arguments.
    arguments: dict[str, Any] = field(default_factory=dict)
    # The names of the stages that it reads.
    needs: tuple[str, ...] = ()
    # Stages that it reads only for logging, if the run has them. They are not in its cache key.
    monitors: tuple[str, ...] = ()
    # By role, the one file that it reads from a needed stage, as in `{"cloze": "fingerprints.txt"}`. The cache key
    # ignores that stage's other files.
    only_file: dict[str, str] = field(default_factory=dict)
    # Whether its job's `inputs` use the stages' whole names, which is necessary if several inputs have the same role.
    has_whole_input_names: bool = False
    # Maps each source of raw files that it reads to the setting that holds the path, as in `{"books": "data.books"}`.
    files: dict[str, str] = field(default_factory=dict)
    # Why the stage cannot run here, and how to fix that. Empty if it can run.
    skip_reason: str = ""

    @property
    def name(self) -> str:
        return self.id.name

    @property
    def role(self) -> str:
        return self.id.role

    @property
    def trains(self) -> bool:
        return self.kind is StageKind.TRAINING

    @property
    def training(self) -> TrainSettings:
        """Returns the settings of a `pretrain`, `finetune` or `tune` stage."""
        return SECTIONS[self.role](**self.settings[self.role])

    @property
    def continue_from(self) -> str:
        return self.training.continue_from if self.trains else ""

    @property
    def system(self) -> SystemSpec:
        """Returns the system of a `fit` or `evaluate` stage."""
        return SystemSpec(**self.arguments["system"])

    def input_name(self, needed: "Stage") -> str:
        """Returns the needed stage's key in this stage's `inputs`."""
        return needed.name if self.has_whole_input_names else needed.id.input_name

    def missing_outputs(self, written: Collection[str], counts: Counts) -> list[str]:
        """Returns the required outputs that were not written, or `[]` if the stage skipped its system."""
        if "left_out" in counts:
            return []
        return [pattern for pattern in self.outputs if not fnmatch.filter(written, pattern)]

    @property
    def key_settings(self) -> Settings:
        return key_settings(self.settings | self.arguments)


# Stages by name, in topological order.
Graph = dict[str, Stage]


def with_ancestors(graph: Graph, names: Iterable[str], given: Container[str] = ()) -> list[Stage]:
    """Returns these stages and their ancestors, in order. The search does not go past a stage in `given`."""
    wanted = set(names)
    for stage in reversed(graph.values()):
        if stage.name in wanted and stage.name not in given:
            wanted.update(stage.needs)
    return [stage for stage in graph.values() if stage.name in wanted]


def settings_up_to(graph: Graph, stage: Stage) -> Sections:
    """Returns the settings of the stage and of all its ancestors."""
    ancestors = with_ancestors(graph, [stage.name])
    return {name: values for earlier in ancestors for name, values in earlier.settings.items()}


def missing_libraries(libraries: Iterable[str]) -> list[str]:
    return [name for name in libraries if library_version(name) == "absent"]


def install_hint(libraries: Iterable[str]) -> str:
    """Returns a skip reason if any of the libraries is missing."""
    for name in missing_libraries(libraries):
        hint = "install storycloze with [lm]" if name == "transformers" else f"run `pip install {name}`"
        return f"It needs {name}, which is not installed here: {hint}."
    return ""
