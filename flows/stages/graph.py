"""The whole graph. Each system declares every stage that it needs, and stages that are alike become one."""

from dataclasses import replace

from common.errors import InputError
from flows.configuration.experiment import Experiment
from flows.configuration.sections import TRAINED, shaping
from flows.configuration.systems import MAIN, System
from flows.stages.models import model_stages
from flows.stages.reports import report_stages
from flows.stages.scoring import scoring_stages
from flows.stages.stage import Graph, Stage, closure
from flows.stages.text import text_stages

# The sections whose seed a repeat moves on.
SEEDED = (*TRAINED, "cnn")


def graph_of(experiment: Experiment) -> Graph:
    merged = _MergedStages()
    # The plain names go to the main model's stages. `tune` goes to the first system that needs it, whose model it has.
    main_stages = _preparation(experiment, experiment.systems[MAIN])
    merged.add([stage for stage in main_stages.values() if stage.role != "tune"], suffix="")
    for seed in range(experiment.settings["study.seeds"]):
        for system in experiment.systems.values():
            if seed == 0:
                merged.add(_stages_of(experiment, system, seed), suffix=f"-{system.name}")
            elif _has_a_seed(system):
                merged.add(_stages_of(experiment, _reseeded(system, seed), seed), suffix=f"-{system.name}-seed-{seed}")
    return merged.graph | report_stages(experiment, merged.graph)


def _preparation(experiment: Experiment, system: System) -> Graph:
    """By role, every stage that could lead up to the system's scores."""
    as_it_sees_it = replace(experiment, settings=system.settings)
    stages = [*text_stages(as_it_sees_it), *model_stages(as_it_sees_it, system.declared.libraries)]
    return {stage.role: stage for stage in stages}


def _stages_of(experiment: Experiment, system: System, seed: int) -> list[Stage]:
    if (system.name, seed) != (MAIN, 0):  # The report explains only the main model's choices.
        system = replace(system, settings=system.settings | {"evaluate.explained": 0})
    stages = _preparation(experiment, system)
    if unknown := [need for need in system.declared.needs if need not in stages]:
        raise InputError(
            f"systems.{system.name}.needs: there is no stage {unknown[0]!r}. Choose from {', '.join(stages)}."
        )
    stages |= {stage.role: stage for stage in scoring_stages(system, seed, experiment.has_sets)}
    return closure(stages, ["evaluate"], given=())


def _has_a_seed(system: System) -> bool:
    declared = system.declared
    return _has_seed_option(system) or not set(SEEDED).isdisjoint([*declared.needs, *declared.reads])


def _has_seed_option(system: System) -> bool:
    return isinstance(system.declared.options.get("seed"), int)


def _reseeded(system: System, seed: int) -> System:
    seeds = {f"{section}.seed": system.settings[f"{section}.seed"] + seed for section in SEEDED}
    afresh = {f"{section}.continue_from": "" for section in TRAINED}
    options = dict(system.declared.options)
    if _has_seed_option(system):
        options["seed"] += seed
    return System(system.name, replace(system.declared, options=options), system.settings | seeds | afresh)


class _MergedStages:
    def __init__(self) -> None:
        self.graph: Graph = {}
        self._names_by_identity: dict[str, str] = {}

    def add(self, stages: list[Stage], suffix: str) -> None:
        """One system's stages, in order, which need each other by role. A new one gets the suffix if it needs one."""
        names: dict[str, str] = {}
        for declared in stages:
            needs = (need.partition("/") for need in declared.needs)
            stage = replace(declared, needs=tuple(names[role] + slash + file for role, slash, file in needs))
            identity = repr((stage.role, shaping(stage.settings), stage.needs, stage.continues))
            if identity not in self._names_by_identity:
                self._names_by_identity[identity] = self._add_new(stage, suffix)
            names[stage.role] = self._names_by_identity[identity]

    def _add_new(self, stage: Stage, suffix: str) -> str:
        if stage.role in self.graph or stage.role == "fit":
            stage = replace(stage, suffix=suffix)
        if stage.name in self.graph:
            raise InputError(f"Two stages would be called {stage.name}. Rename the system or the corpus in that name.")
        self.graph[stage.name] = stage
        return stage.name
