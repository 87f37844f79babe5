"""Builds the graph of stages. Each system declares every stage that it needs, and identical stages are merged.

A system is a model or baseline that scores story endings. The study is the report on all systems.
"""

from dataclasses import replace
from functools import cache

from common.errors import InputError
from flows.config.experiment import Experiment, full_experiment
from flows.config.load import built_in_settings
from flows.config.schema import TRAINED, StudySettings, section_of
from flows.config.systems import MAIN, SystemDefinition
from flows.graph.models import model_stages
from flows.graph.overlap import with_overlap_stages
from flows.graph.reports import report_stages
from flows.graph.scoring import ensemble_stage, scoring_stages
from flows.graph.stage import Graph, Stage, role_of, with_ancestors
from flows.graph.text import text_stages

# With `study.seeds` above 1, repeat n (counting from 0) adds n to the `seed` setting of each of these sections.
SEEDED_SECTIONS = (*TRAINED, "cnn")


def build_graph(experiment: Experiment) -> Graph:
    """Returns every stage of every system and seed, followed by the reports, in topological order."""
    merged = _MergedStages()
    # The main model's stages are added first, so their names get no suffix: `finetune`, not `finetune-scratch`.
    # `tune`, which fine-tunes a pretrained model, is left out because each system chooses its own model to tune. The
    # first system that needs such a stage gets the name `tune`.
    main_stages = _data_and_model_stages(experiment, experiment.systems[MAIN])
    merged.add([stage for stage in main_stages.values() if stage.role != "tune"], variant="")
    for seed in range(section_of(experiment.settings, "study", StudySettings).seeds):
        _add_systems(merged, experiment, seed)
    graph = with_overlap_stages(experiment, merged.graph)
    return graph | report_stages(experiment, graph)


def _add_systems(merged: "_MergedStages", experiment: Experiment, seed: int) -> None:
    """Adds the stages of one seed. Ensembles come last, because they read the networks of other systems."""
    suffix = f"-seed-{seed}" if seed else ""
    added: dict[str, Graph] = {}
    for system in experiment.systems.values():
        if not system.members and (seed == 0 or _has_a_seed(system)):
            stages = _stages_of(experiment, _reseeded(system, seed) if seed else system, seed)
            added[system.name] = merged.add(stages, variant=system.name + suffix)
    for system in experiment.systems.values():
        if system.members:
            networks = {member: added[member]["finetune"] for member in system.members}
            merged.add([ensemble_stage(system, networks, seed, experiment.has_sets)], variant=system.name + suffix)


@cache
def declared_outputs(stage_name: str) -> tuple[str, ...]:
    """Returns the files that a stage may write. They are the same for every variant, such as `finetune-scratch`."""
    stages = build_graph(full_experiment(built_in_settings())).values()
    return next((stage.outputs + stage.optional_outputs for stage in stages if stage.role == role_of(stage_name)), ())


def _data_and_model_stages(experiment: Experiment, system: SystemDefinition) -> Graph:
    """Returns every data and training stage, built with this system's settings, whether or not it needs them."""
    system_experiment = replace(experiment, settings=system.settings)
    stages = [*text_stages(system_experiment), *model_stages(system_experiment, system.declared)]
    return {stage.name: stage for stage in stages}


def _stages_of(experiment: Experiment, system: SystemDefinition, seed: int) -> list[Stage]:
    if (system.name, seed) != (MAIN, 0):  # The report explains only the main model's choices.
        system = replace(system, settings=system.settings | {"evaluate.explained": 0})
    stages = _data_and_model_stages(experiment, system)
    if unknown := [need for need in system.declared.needs if need not in stages]:
        raise InputError(
            f"systems.{system.name}.needs: there is no stage {unknown[0]!r}. Choose from {', '.join(stages)}."
        )
    stages |= {stage.name: stage for stage in scoring_stages(system, seed, experiment.has_sets)}
    return with_ancestors(stages, ["evaluate"])


def _has_a_seed(system: SystemDefinition) -> bool:
    declared = system.declared
    return _has_seed_option(system) or not set(SEEDED_SECTIONS).isdisjoint([*declared.needs, *declared.reads])


def _has_seed_option(system: SystemDefinition) -> bool:
    return isinstance(system.declared.options.get("seed"), int)


def _reseeded(system: SystemDefinition, seed: int) -> SystemDefinition:
    seeds = {f"{section}.seed": system.settings[f"{section}.seed"] + seed for section in SEEDED_SECTIONS}
    from_scratch = {f"{section}.continue_from": "" for section in TRAINED}
    options = dict(system.declared.options)
    if _has_seed_option(system):
        options["seed"] += seed
    return SystemDefinition(
        system.name, replace(system.declared, options=options), system.settings | seeds | from_scratch
    )


class _MergedStages:
    def __init__(self) -> None:
        self.graph: Graph = {}
        self._names_by_identity: dict[str, str] = {}

    def add(self, stages: list[Stage], variant: str) -> Graph:
        """Adds one system's stages, and returns them by their declared names.

        A stage that is identical to an earlier one is merged with it. A stage may need the stages before it in the
        list, and the stages that are already in the graph.
        """
        names: dict[str, str] = {}
        for declared in stages:
            stage = replace(declared, needs=tuple(names.get(need, need) for need in declared.needs))
            identity = repr((stage.id, stage.key_settings, stage.needs, stage.continue_from, stage.code.files))
            if identity not in self._names_by_identity:
                self._names_by_identity[identity] = self._add_new(stage, variant)
            names[stage.name] = self._names_by_identity[identity]
        return {declared_name: self.graph[name] for declared_name, name in names.items()}

    def _add_new(self, stage: Stage, variant: str) -> str:
        if stage.name in self.graph or stage.role == "fit":
            stage = replace(stage, id=replace(stage.id, variant=variant))
        if stage.name in self.graph:
            raise InputError(f"Two stages would be called {stage.name}. Rename the system or the corpus in that name.")
        self.graph[stage.name] = stage
        return stage.name
