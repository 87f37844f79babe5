"""Finds a system by name in a resolved run: its settings, and the artifacts that it scores with.

A system is a model or baseline that scores story endings. An artifact is a stage's output folder. A system's `fit`
stage trains it, and its `evaluate` stage scores the cases.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from common.errors import InputError
from common.events import Log
from common.migrations import has_faulty_code, without_docstring_digests
from common.user_code import is_user_class
from common.versions import minor_version
from flows.config.experiment import full_experiment
from flows.config.load import load_settings
from flows.config.schema import Settings, by_section, model_of
from flows.config.sources import Sources
from flows.config.systems import SystemDefinition, systems_in
from flows.engine.plan import model_versions, stage_files
from flows.graph.build import build_graph
from flows.graph.scoring import model_stages_of
from flows.graph.stage import Graph, Stage, StageId, StageKind, with_ancestors
from flows.report.tables import raw_files, read_manifests, roles_from_sample
from flows.resolve.hub_system import HUB_PREFIX, hub_system
from flows.resolve.run import ResolvedRun, unknown_system
from flows.store.artifact import Artifact, read_artifact
from flows.store.code_digests import code_digests
from flows.store.keys import DataFiles, Recipe
from flows.store.runs import RunRecord
from flows.store.store import Store
from flows.store.user_files import user_files
from model.evaluation.loading import copies_of_code, with_code
from model.evaluation.registry import SystemConfig
from model.evaluation.saved import SYSTEM_FILE, read_description
from model.pretrained.hub import HUB_SECTIONS, PINNED, hub_models
from model.user_code.copies import read_code_copy


@dataclass(frozen=True)
class FoundSystem:
    system: SystemDefinition
    graph: Graph
    # Maps the system's `evaluate` stage and its ancestors to their folders. Missing or damaged artifacts are omitted.
    folders: dict[str, str]
    # The run that supplied the settings, or None if the command's options did.
    run: RunRecord | None = None

    @property
    def evaluation(self) -> Stage:
        return self.graph[StageId.evaluation(self.system.name).name]

    @property
    def needs(self) -> list[str]:
        """Returns the stages whose artifacts the system scores with."""
        return model_stages_of(self.evaluation, self.graph)

    @property
    def lineage(self) -> list[str]:
        return [stage.name for stage in with_ancestors(self.graph, [self.evaluation.name])]

    @cached_property
    def _scoring_artifacts(self) -> dict[str, Artifact]:
        """Returns the system's `fit` and `evaluate` artifacts by stage, in that order."""
        stages = [name for name in self.lineage if name in self.folders and self.graph[name].kind is StageKind.SCORING]
        return {name: artifact for name in stages if (artifact := read_artifact(self.folders[name]))}

    def recipes(self) -> list[Recipe]:
        return [artifact.manifest for artifact in self._scoring_artifacts.values()]

    @property
    def results(self) -> Artifact | None:
        """Returns the system's `fit` artifact if the store has one, otherwise its `evaluate` artifact or None."""
        return next(iter(self._scoring_artifacts.values()), None)

    @property
    def code_folder(self) -> str | None:
        """Returns the folder with a copy of the user's scorer.

        The `evaluate` artifact is preferred, because its copy also includes the files that the `fit` stage read.
        """
        folders = [artifact.url for artifact in reversed(self._scoring_artifacts.values())]
        return next(filter(read_code_copy, folders), None) if self.evaluation.system.has_user_scorer else None

    @property
    def has_accuracy(self) -> bool:
        """Returns whether the system has accuracies to show. An evaluation by code with a known bug does not count."""
        artifact = self._scoring_artifacts.get(self.evaluation.name)
        return bool(artifact and "cloze" in self.folders and not has_faulty_code("evaluate", artifact.manifest.code))

    def training_files(self) -> DataFiles:
        """Returns the raw files that the system was trained on, as far as its artifacts record them."""
        stages = {stage.name for stage in with_ancestors(self.graph, self.needs)}
        manifests = read_manifests({stage: url for stage, url in self.folders.items() if stage in stages})
        sets = manifests.pop("cloze").data if "cloze" in manifests else {}
        return raw_files(manifests) | {name: sets[name] for name in sets if name == self.system.declared.fitted_on}

    def config(self, compute: Settings, trust_code: bool) -> SystemConfig:
        """Returns everything needed to load the system, with these `compute` settings."""
        stage = self.evaluation
        if self._was_fitted_by_another_scorer():
            stored = read_description(self.results.url)  # type: ignore[union-attr]
            return replace(stored, settings=stored.settings | {"compute": compute})
        if stage.skip_reason:
            raise InputError(f"{self.system.name} cannot run. {stage.skip_reason}")
        inputs = {stage.input_name(self.graph[name]): self.folders[name] for name in self.needs}
        config = SystemConfig(system=stage.system, settings=stage.settings | {"compute": compute}, inputs=inputs)
        if not self.run:  # The code is trusted, because the user's own options name it and the cache keys cover it.
            return with_code(config, stage_files(stage), trust_code=True)
        copies = copies_of_code(self.code_folder or "", config)
        has_copies = all(folder and read_code_copy(folder) for folder in copies.values())
        return with_code(config, copies if has_copies else self._unchanged_code(), trust_code)

    def _was_fitted_by_another_scorer(self) -> bool:
        """Returns whether this run fitted the system with a different scorer from the built-in one that it now has."""
        fit = self.results
        scorer = self.evaluation.system.scorer
        if not fit or SYSTEM_FILE not in fit.manifest.files or is_user_class(scorer):
            return False
        return fit.manifest.settings["system.scorer"] != scorer

    def _unchanged_code(self) -> dict[str, str]:
        """Returns the user's source files, for use when the store has no copy. Raises if one changed after the run."""
        classes = self.evaluation.code.classes
        artifact = self.results
        recorded = artifact.manifest.code if artifact else {}
        now = without_docstring_digests(code_digests(*filter(is_user_class, classes)))
        paths = user_files(classes)
        if changed := [path for name, path in paths.items() if artifact and recorded.get(name) != now[name]]:
            raise InputError(
                f"{changed[0]} is not the file that the run used, and the store has no copy of the original. "
                f"Run {self.evaluation.name} again."
            )
        return paths


def system_config(run: ResolvedRun, name: str, trust_code: bool, log: Log) -> SystemConfig:
    """Returns a system's config, for scoring on the device that the command names."""
    if name.startswith(HUB_PREFIX):
        name, assignment = hub_system(name)
        run = ResolvedRun(replace(run.request, set=[*run.request.set, assignment]))
    compute = by_section(run.request.settings(), ["compute"])["compute"]
    return find_system(run, name, log).config(compute, trust_code)


def system_needs(names: Iterable[str]) -> list[str]:
    """Returns the system names that must be looked up in a run. `hf:NAME` needs no run, so it is omitted."""
    return [name for name in names if not name.startswith(HUB_PREFIX)]


def find_system(run: ResolvedRun, name: str, log: Log, with_evaluation: bool = False) -> FoundSystem:
    """Finds a system in a run, and logs its folders and any warnings."""
    if (needs := run.stages_for(name)) is None:
        raise unknown_system(name, run.settings)
    resolved = FoundSystem(systems_in(run.settings)[name], run.graph, {}, run.record)
    if run.record:
        stages = resolved.lineage
    elif with_evaluation and Sources(run.request, run.settings).has_sets():
        stages = [resolved.evaluation.name]
    else:
        stages = needs
    folders = run.folders(stages)
    resolved = replace(
        resolved, folders=folders | {stage: run.folder(stage) for stage in needs if stage not in folders}
    )
    if run.record:
        resolved = _with_recorded_models(resolved, run.settings)
        _require_same_models(resolved, run.store)
    if needs:
        log(f"System: {name}, from {' and '.join(resolved.folders[stage] for stage in needs)}")
    if sampled := roles_from_sample(resolved.training_files()):
        log(
            f"warning: this system was built from the bundled sample ({', '.join(sampled)}), "
            "so its choices mean nothing."
        )
    requested_settings = run.request.settings()
    preset = load_settings(run.request.preset_name, None, [])
    for model in hub_models(resolved.evaluation.settings):
        key = f"{model.section}.model"
        if model_of(requested_settings, model.section) not in (model_of(preset, model.section), model.name):
            log(f"warning: {name} has its own {key}, {model.name}. Only systems.{name}.set.{key} changes that.")
    return resolved


def _with_recorded_models(resolved: FoundSystem, settings: Settings) -> FoundSystem:
    """Returns the system, set to use the pretrained models that its artifacts were built with.

    A run's record omits default settings, and the default model may have changed since the run.
    """
    name = resolved.system.name
    recorded = {key: value for recipe in resolved.recipes() for key, value in recipe.settings.items()}
    keys = (f"{section}.model" for section in HUB_SECTIONS)
    if not (models := {f"systems.{name}.set.{key}": recorded[key] for key in keys if recorded.get(key) in PINNED}):
        return resolved
    experiment = full_experiment(settings | models)
    return replace(resolved, system=experiment.systems[name], graph=build_graph(experiment))


def _require_same_models(resolved: FoundSystem, store: Store) -> None:
    """Raises if a pretrained model has changed since the system was built. Artifacts hold no copy of those models."""
    recipes = resolved.recipes()
    versions = dict(model_versions(resolved.evaluation, store)) if recipes else {}
    for recipe in recipes:
        for name, version in versions.items():
            if minor_version(recipe.libraries.get(name, version)) != minor_version(version):
                raise InputError(
                    f"The model {name} has changed since {resolved.system.name} was built with it. "
                    f"Run {resolved.evaluation.name} again."
                )
