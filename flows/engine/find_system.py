"""Finds a system by its name: its settings and the artifacts that it reads, as some options or some run had them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from common import files
from common.errors import InputError
from common.migrations import has_faulty_code
from common.user_code import is_user_class
from common.versions import minor_version
from flows.config.experiment import full_experiment
from flows.config.load import load_settings, nearest
from flows.config.request import DEFAULT_PRESET, Request
from flows.config.schema import Settings, by_section
from flows.config.sources import Sources
from flows.config.systems import SystemDefinition, systems_in
from flows.engine.data_files import OPTION, changed_data_files
from flows.engine.find_artifact import artifact_of_options, default_rank, named_runs, runs_having
from flows.engine.hub_system import HUB_PREFIX, hub_system
from flows.engine.plan import Plan, model_versions
from flows.graph.build import build_graph
from flows.graph.stage import Graph, Stage, StageId, StageKind, with_ancestors
from flows.report.tables import raw_files, read_manifests, sampled_roles
from flows.store.artifact import Artifact, read_artifact
from flows.store.code_digests import code_digests
from flows.store.keys import DataFiles, Recipe
from flows.store.runs import RunRecord, read_runs
from flows.store.store import Store
from flows.store.user_files import user_files
from model.evaluation.registry import SystemConfig
from model.evaluation.saved import MODEL_INPUTS, SYSTEM_FILE, read_description
from model.pretrained.hub import HUB_SECTIONS, PINNED, hub_models


@dataclass(frozen=True)
class FoundSystem:
    system: SystemDefinition
    graph: Graph
    # By stage, the whole artifacts among those that lead to its evaluation.
    folders: dict[str, str]
    # The run whose settings it has, if the user's options did not give them.
    run: RunRecord | None = None

    @property
    def evaluation(self) -> Stage:
        return self.graph[StageId.evaluation(self.system.name).name]

    @property
    def needs(self) -> list[str]:
        """Returns the stages whose artifacts it scores with. Once it is fitted, it reads no text."""
        upstream = [name for name in self.evaluation.needs if name != "cloze"]
        if self.system.declared.fitted_on:
            return [name for name in upstream if self.graph[name].role in ("fit", *MODEL_INPUTS)]
        return upstream

    @property
    def lineage(self) -> list[str]:
        return [stage.name for stage in with_ancestors(self.graph, [self.evaluation.name])]

    @cached_property
    def _scoring_artifacts(self) -> dict[str, Artifact]:
        """Returns its own `fit` and `evaluate` artifacts by stage, in that order."""
        stages = [name for name in self.lineage if name in self.folders and self.graph[name].kind is StageKind.SCORING]
        return {name: artifact for name in stages if (artifact := read_artifact(self.folders[name]))}

    def recipes(self) -> list[Recipe]:
        return [artifact.manifest for artifact in self._scoring_artifacts.values()]

    @property
    def results(self) -> Artifact | None:
        """Returns its `fit` or else its `evaluate` artifact, which has a copy of any code of the user's."""
        return next(iter(self._scoring_artifacts.values()), None)

    @property
    def has_figures(self) -> bool:
        """Returns whether it was evaluated, and not by code that is known to be wrong."""
        artifact = self._scoring_artifacts.get(self.evaluation.name)
        return bool(artifact and "cloze" in self.folders and not has_faulty_code("evaluate", artifact.manifest.code))

    def training_files(self) -> DataFiles:
        """Returns the raw files that it was trained on, as far as its artifacts record them."""
        stages = {stage.name for stage in with_ancestors(self.graph, self.needs)}
        manifests = read_manifests({stage: url for stage, url in self.folders.items() if stage in stages})
        sets = manifests.pop("cloze").data if "cloze" in manifests else {}
        return raw_files(manifests) | {name: sets[name] for name in sets if name == self.system.declared.fitted_on}

    def config(self, compute: Settings, trust_code: bool) -> SystemConfig:
        from model.evaluation.loading import copies_of_code, with_code  # It imports torch.

        stage = self.evaluation
        if self._was_fitted_by_another_scorer():
            stored = read_description(self.results.url)  # type: ignore[union-attr]
            return replace(stored, settings=stored.settings | {"compute": compute})
        if stage.skip_reason:
            raise InputError(f"{self.system.name} cannot run. {stage.skip_reason}")
        inputs = {self.graph[name].id.input_name: self.folders[name] for name in self.needs}
        config = SystemConfig(system=stage.system, settings=stage.settings | {"compute": compute}, inputs=inputs)
        if not self.run:  # The user's own options have named these files, and its keys hold them.
            return with_code(config, user_files(stage.code.classes), trust_code=True)
        code = copies_of_code(self.results.url if self.results else "", config)
        if not all(map(files.exists, code.values())):
            code = self._unchanged_code()
        return with_code(config, code, trust_code)

    def _was_fitted_by_another_scorer(self) -> bool:
        """Returns whether a built-in system has got a new scorer since this run fitted it."""
        fit, scorer = self.results, self.evaluation.system.scorer
        if not fit or SYSTEM_FILE not in fit.manifest.files or is_user_class(scorer):
            return False
        return fit.manifest.settings["system.scorer"] != scorer

    def _unchanged_code(self) -> dict[str, str]:
        """Returns the user's own files, for results that have no copy of them, unless those have changed."""
        classes, artifact = self.evaluation.code.classes, self.results
        recorded, now = artifact.manifest.code if artifact else {}, code_digests(*filter(is_user_class, classes))
        paths = user_files(classes)
        if changed := [path for name, path in paths.items() if artifact and recorded.get(name) != now[name]]:
            raise InputError(
                f"{changed[0]} is not the file that the run used, and the store has no copy of that. "
                f"Run {self.evaluation.name} again."
            )
        return paths


def system_config(
    request: Request, name: str, run: str | None, trust_code: bool, log: Callable[[str], None]
) -> SystemConfig:
    """Returns a system's config, for scoring on the device that the request names."""
    if name.startswith(HUB_PREFIX):
        if run is not None:
            raise InputError(f"--run and {name} each choose a model. Give only one.")
        name, assignment = hub_system(name)
        request = replace(request, set=[*request.set, assignment])
    compute = by_section(request.settings(), ["compute"])["compute"]
    return find_system(request, name, run, log).config(compute, trust_code)


def find_system(
    request: Request, name: str, run: str | None, log: Callable[[str], None], with_evaluation: bool = False
) -> FoundSystem:
    """Finds a system, and logs where it came from and any warnings."""
    found = _find(request, name, run, with_evaluation)
    if found.run:
        _require_same_files(found, Store(request.store))
        log(f"System: {name}, of the run {found.run.label}. {found.run.command_line}")
    elif found.needs:
        log(f"System: {name}, from {' and '.join(found.folders[stage] for stage in found.needs)}")
    if sampled := sampled_roles(found.training_files()):
        log(f"warning: it was made from the bundled sample ({', '.join(sampled)}), so its choices mean nothing.")
    asked, preset = request.settings(), load_settings(request.preset or DEFAULT_PRESET, None, [])
    for model in hub_models(found.evaluation.settings):
        key = f"{model.section}.model"
        if asked[key] not in (preset[key], model.name):
            log(f"warning: {name} has its own {key}, {model.name}. Only systems.{name}.set.{key} changes that.")
    return found


def _find(request: Request, name: str, run: str | None, with_evaluation: bool) -> FoundSystem:
    """Takes the named run, the given options, or else the default run. A zero-shot system needs none."""
    store = Store(request.store)
    if run is not None:
        if found := _first_intact(name, store, named_runs(request, run)):
            return found
        raise InputError(f"The run {run} did not make {name!r}, or that is removed. `storycloze runs` lists the runs.")
    declared = _declared(name, request.settings())
    if declared and not declared.needs and not with_evaluation:
        return declared
    runs = [] if request.selects_artifacts else _best_first(read_runs(store.url), name)
    if found := _first_intact(name, store, runs):
        return found
    if not declared:
        if name.startswith(HUB_PREFIX):
            raise InputError(f"{name} is not exported. Export pretrained-lm or entailment, with it as their model.")
        meant = HUB_PREFIX + name if "/" in name else nearest(name, systems_in(request.settings()))
        raise InputError(f"There is no system {name!r}. Did you mean {meant}? One of your own needs its --config.")
    return _of_options(request, declared, with_evaluation)


def _declared(name: str, settings: Settings) -> FoundSystem | None:
    """Returns the system as the settings declare it, with no artifacts."""
    experiment = full_experiment(settings)
    return FoundSystem(experiment.systems[name], build_graph(experiment), {}) if name in experiment.systems else None


def _best_first(runs: list[RunRecord], name: str) -> list[RunRecord]:
    """Sorts by `default_rank`, then puts those that evaluated the system first, and then the latest."""
    evaluation = StageId.evaluation(name).name
    return sorted(runs, key=lambda run: (default_rank(run), evaluation not in run.artifacts, -run.started.timestamp()))


def _first_intact(name: str, store: Store, runs: list[RunRecord]) -> FoundSystem | None:
    for run in runs:
        settings = run.settings()
        if not (found := _declared(name, settings)):
            continue
        needed = set(found.needs or [found.evaluation.name])
        if needed <= run.artifacts.keys():
            folders = {stage: url for stage in found.lineage for _, url in runs_having(store, stage, [run])}
            if needed <= folders.keys():
                found = replace(found, folders=folders, run=run)
                return replace(_declared(name, settings | _built_in_models(found)) or found, folders=folders, run=run)
    return None


def _built_in_models(found: FoundSystem) -> Settings:
    """Returns the pretrained models that its artifacts name. A run's record omits defaults, which may change."""
    recorded = {key: value for recipe in found.recipes() for key, value in recipe.settings.items()}
    keys = (f"{section}.model" for section in HUB_SECTIONS)
    return {f"systems.{found.system.name}.set.{key}": recorded[key] for key in keys if recorded.get(key) in PINNED}


def _require_same_files(found: FoundSystem, store: Store) -> None:
    """Checks the pretrained models and the options' files, of which its artifacts hold no copy."""
    changed = changed_data_files(found.results, found.evaluation, store) if found.results else []
    if options := [name for name in changed if name.startswith(OPTION)]:
        raise InputError(
            f"The file of {options[0]} is not the one that {found.system.name} was made with. "
            f"Work in the run's folder, or run {found.evaluation.name} again."
        )
    recipes = found.recipes()
    now = dict(model_versions(found.evaluation, store)) if recipes else {}
    for recipe in recipes:
        if changed := [
            name
            for name, version in now.items()
            if minor_version(recipe.libraries.get(name, version)) != minor_version(version)
        ]:
            raise InputError(
                f"The model {changed[0]} has changed since {found.system.name} was made with it. "
                f"Run {found.evaluation.name} again."
            )


def _of_options(request: Request, declared: FoundSystem, with_evaluation: bool) -> FoundSystem:
    is_evaluated = with_evaluation and Sources(request, request.settings()).has_sets()
    stages = [declared.evaluation.name] if is_evaluated else declared.needs
    statuses = Plan(replace(request, stages=stages, force=())).statuses() if stages else []
    folders = {status.stage: status.artifact.url for status in statuses if status.artifact}
    # This refuses one that is missing, with the reason and the hint.
    folders |= {stage: artifact_of_options(request, stage) for stage in declared.needs if stage not in folders}
    return replace(declared, folders=folders)
