"""Decides which run a command uses. The command takes its model, its sets and its settings from that one run.

A system is a model or baseline, a set is a named file of evaluation cases, and an artifact is a stage's output folder.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from common import files
from common.errors import InputError
from common.events import Log
from common.redaction import MASK
from flows.config.data_folder import SAMPLE_NAME
from flows.config.experiment import full_experiment
from flows.config.load import nearest
from flows.config.request import Request
from flows.config.schema import Settings, field_key, sets_of
from flows.config.sources import Sources
from flows.config.systems import systems_in
from flows.engine.cache_miss import ADOPTABLE
from flows.engine.plan import Plan
from flows.graph.build import build_graph
from flows.graph.scoring import model_stages_of
from flows.graph.stage import Graph, StageId
from flows.resolve.hub_system import HUB_PREFIX
from flows.store.artifact import MANIFEST, read_artifact
from flows.store.gc import archived_path
from flows.store.runs import RunRecord, find_runs, read_runs
from flows.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a command needs from a run."""

    stages: Sequence[str] = ()
    systems: Sequence[str] = ()
    # A set's name, or a path that a run may have declared as a set.
    cases: str = ""
    # A system that needs no training can be used without a run. If True, still prefer a run that evaluated it.
    prefers_evaluation: bool = False


@dataclass(frozen=True)
class ResolvedRun:
    """A recorded run or, if `record` is None, the run that the command's options describe."""

    # The options given to the current command, which may differ from the recorded run's.
    request: Request
    record: RunRecord | None = None

    @cached_property
    def store(self) -> Store:
        return Store(self.request.store)

    @cached_property
    def settings(self) -> Settings:
        return self.record.settings() if self.record else self.request.settings()

    @cached_property
    def graph(self) -> Graph:
        return build_graph(full_experiment(self.settings))

    def stages_for(self, system: str) -> list[str] | None:
        """Returns the stages whose artifacts the system scores with, or None if the settings have no such system."""
        evaluation = self.graph.get(StageId.evaluation(system).name)
        return model_stages_of(evaluation, self.graph) if evaluation else None

    def set_files(self, location: str) -> tuple[str, list[str]] | None:
        """Returns the name and the files of the set that has this name or path."""
        data = self.request.data
        if self.record:
            data = SAMPLE_NAME if self.record.sample else self.record.data or None
        for name, case_set in sets_of(self.settings).items():
            matches_path = case_set.path and files.absolute(case_set.path) == files.absolute(location)
            if matches_path or (name == location and not files.is_file(location)):
                if MASK in (url := case_set.path or data or ""):
                    raise InputError(f"The run stored {url} without its credential. Give the full URL of the cases.")
                sources = Sources(replace(self.request, data=data), self.settings)
                if urls := list(sources.files(name, field_key("sets", name, "path"))):
                    return name, urls
        return None

    def folders(self, stages: Sequence[str]) -> dict[str, str]:
        """Returns each stage's folder, omitting any stage whose artifact is missing or damaged."""
        if self.record:
            return {stage: url for stage in stages if (url := self._recorded_folder(self.record, stage))}
        statuses = Plan(replace(self.request, stages=stages, force=())).statuses() if stages else []
        return {status.stage: status.artifact.url for status in statuses if status.artifact}

    def folder(self, stage: str) -> str:
        """Returns the stage's folder, or raises with the reason why there is none."""
        if url := self.folders([stage]).get(stage):
            return url
        raise self._not_in_record(self.record, stage) if self.record else self._not_built(stage)

    def _recorded_folder(self, record: RunRecord, stage: str) -> str | None:
        if stage not in record.artifacts:
            return None
        url = record.folder(self.store.url, stage)
        if artifact := read_artifact(url):
            return None if self.store.integrity_error(artifact) else url
        return url if stage in record.external and files.exists(url) else None

    def _not_in_record(self, record: RunRecord, stage: str) -> InputError:
        if stage not in record.artifacts:
            problem = "was not built"
        elif files.exists(archived_path(self.store.url, stage, record.folder(self.store.url, stage), MANIFEST)):
            problem = "was removed by `gc`"
        else:
            problem = "is unfinished or damaged"
        return InputError(
            f"The {stage} stage of the run {record.label} ({record.state}) {problem}. "
            "`storycloze runs --commands` shows that run's command."
        )

    def _not_built(self, stage: str) -> InputError:
        statuses = Plan(replace(self.request, stages=[stage], force=())).statuses()
        hint = f"Build it with `storycloze run {stage}` and the same options."
        if any(status.reason.startswith(ADOPTABLE) for status in statuses):
            hint = (
                "It was built with other code or libraries. To reuse it, run `storycloze adopt` with the same options."
            )
        return InputError(f"{self.store.url} has no {stage} for these options ({statuses[-1].reason}). {hint}")


def resolve_run(request: Request, name: str | None, needs: Needs, log: Log) -> ResolvedRun:
    """Returns the run that a command uses, and logs which run that is.

    The first of these rules that applies decides:

    1. If `name` is given, use the run with that name.
    2. If options such as `--data` or `--preset` are given, use the run that they describe.
    3. If the command needs nothing from a run, use the default settings.
    4. Otherwise, use the latest finished run that has everything in `needs`. A run on the user's data is preferred to
       a run on the sample, and a sweep's runs are never chosen.
    """
    run_from_options = ResolvedRun(request)
    # Options that only declare a set select the cases, not the model.
    if (request.for_model() if needs.cases else request).selects_artifacts:
        if name is not None:
            raise InputError("--run already selects a run, so leave out --data, --preset, --config, --set and --use.")
        if _needs_artifacts(run_from_options, needs):
            log("Run: the one that the given options describe.")
        return run_from_options
    if request.selects_artifacts and run_from_options.set_files(needs.cases):
        needs = replace(needs, cases="")
    run = _default_run(run_from_options, needs) if name is None else _named_run(request, name, needs)
    if run.record:
        why = "" if name else ", the latest finished run that has what is needed (--run chooses another)"
        log(f"Run: {run.record.label}{why}. {run.record.command_line}")
    return run


def _named_run(request: Request, name: str, needs: Needs) -> ResolvedRun:
    """Returns the latest run of this name that has the needed stages. If none has them, returns the latest anyway."""
    runs = [ResolvedRun(request, record) for record in find_runs(files.absolute(request.store), name)]
    for run in runs:
        stages = _required_stages(run, needs)
        if run.record and stages is not None and run.record.artifacts.keys() >= set(stages):
            return run
    return runs[0]


def _default_run(run_from_options: ResolvedRun, needs: Needs) -> ResolvedRun:
    records = read_runs(run_from_options.store.url)
    latest_first = [record for record in reversed(records) if record.has_finished and not record.in_sweep]
    runs = [
        ResolvedRun(run_from_options.request, record) for record in sorted(latest_first, key=lambda run: run.sample)
    ]
    needs_artifacts = _needs_artifacts(run_from_options, needs)
    if needs_artifacts:
        is_set_name = re.fullmatch(r"[a-z0-9_-]+", needs.cases) and not files.exists(needs.cases)
        for run in runs:
            if _has_artifacts(run, needs) and (not is_set_name or run.set_files(needs.cases)):
                return run
        if any(record.artifacts for record in records):
            wanted = [*needs.stages, *needs.systems]
            if is_set_name:
                wanted.append(f"the set {needs.cases}")
            raise _no_such_run(run_from_options, needs, wanted)
        return run_from_options
    for run in runs:
        evaluations = [StageId.evaluation(system).name for system in needs.systems if needs.prefers_evaluation]
        if (needs.cases and run.set_files(needs.cases)) or run.folders(evaluations):
            return run
    return run_from_options


def _needs_artifacts(run_from_options: ResolvedRun, needs: Needs) -> bool:
    return bool(needs.stages) or any(run_from_options.stages_for(system) != [] for system in needs.systems)


def _required_stages(run: ResolvedRun, needs: Needs) -> list[str] | None:
    """Returns the stages that the run must have built, or None if its settings lack one of the systems."""
    stages = list(needs.stages)
    for system in needs.systems:
        if (system_stages := run.stages_for(system)) is None:
            return None
        evaluation = run.graph[StageId.evaluation(system).name]
        # If a user's scorer has no `fit` stage, the copy of its code is stored in its evaluation.
        if evaluation.system.has_user_scorer and not evaluation.system.fitted_on:
            stages.append(evaluation.name)
        stages += system_stages
    return stages


def _has_artifacts(run: ResolvedRun, needs: Needs) -> bool:
    stages = _required_stages(run, needs)
    return stages is not None and run.folders(stages).keys() >= set(stages)


def _no_such_run(run_from_options: ResolvedRun, needs: Needs, wanted: list[str]) -> InputError:
    for system in needs.systems:
        changes_per_run = (record.changed for record in read_runs(run_from_options.store.url))
        is_recorded = any(key.startswith(f"systems.{system}.") for changed in changes_per_run for key in changed)
        if run_from_options.stages_for(system) is None and not is_recorded:
            return unknown_system(system, run_from_options.settings)
    recorded_stages = [stage for record in read_runs(run_from_options.store.url) for stage in record.artifacts]
    known_stages = [*run_from_options.graph, *recorded_stages]
    if unknown := [stage for stage in needs.stages if stage not in known_stages]:
        return InputError(f"No run has a stage {unknown[0]!r}. Did you mean {nearest(unknown[0], known_stages)}?")
    targets = [*needs.stages, *(StageId.evaluation(system).name for system in needs.systems)]
    return InputError(
        f"No finished run in {run_from_options.store.url} has {' and '.join(wanted)}. Build that with `storycloze run "
        f"{' '.join(targets)}`, or name a sweep's run or an unfinished run with --run. `storycloze runs` lists them."
    )


def unknown_system(name: str, settings: Settings) -> InputError:
    meant = HUB_PREFIX + name if "/" in name else nearest(name, systems_in(settings))
    return InputError(
        f"There is no system {name!r}. Did you mean {meant}? For a system of your own, pass its --config."
    )
