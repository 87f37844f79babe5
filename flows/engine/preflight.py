"""Preflight checks: quick jobs that detect, before any long work starts, problems that would make a run fail."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from common import files
from common.job import Job
from common.user_code import is_user_class
from flows.config.schema import by_section, expects_gpu, named_systems, section_of
from flows.config.systems import systems_in
from flows.engine.cache_miss import ADOPT_HINT, ADOPTABLE
from flows.engine.filters import filter_notices, filters_in
from flows.engine.plan import Artifacts, Plan, Status
from flows.engine.trials import trial_job
from flows.graph.stage import Stage, StageId, StageKind, settings_up_to
from flows.store.keys import summary
from flows.store.user_files import user_files
from model.settings import BpeSettings, NetworkSettings
from model.user_code.copies import read_code_copy
from pipelines.funnel import skipped_files_notice

# A network or a batch that reaches one of these sizes may not fit in memory.
LARGE_WIDTH = 1024
LARGE_DEPTH = 32
LARGE_BATCH = 10_000


def notices(plan: Plan, statuses: list[Status]) -> Iterator[str]:
    """Yields the warnings that a user should see before the work starts."""
    for missing in plan.missing_data:
        yield f"this run goes only as far as your data allows. {missing}"
    pending = {status.stage for status in statuses if not status.artifact}
    sources_to_read = {source for name in pending for source in plan.graph[name].files}
    for source, skipped in plan.sources.skipped_files.items():
        if skipped and source in sources_to_read:
            yield skipped_files_notice(sorted(skipped))
    for source, stores in plan.sources.skipped_stores.items():
        if stores and StageId("segment", source).name in pending:
            yield f"skipped in {source}, because each looks like a store or a model: {', '.join(sorted(stores))}"
    if "pairs" in pending and plan.raw_files.get("cloze") == {}:
        yield "there is no set of cases, so nothing is held out of the training text"
    yield from filter_notices(plan.stages, pending, plan.used)
    bpe = section_of(plan.settings, "bpe", BpeSettings)
    if "bpe" in pending and bpe.use_stories and "stories" not in plan.graph["bpe"].needs:
        yield "there are no stories, so the vocabulary is learned from the corpus alone"
    yield from _overridden_setting_notices(plan)
    if adoptable := [status.stage for status in statuses if status.reason.startswith(ADOPTABLE)]:
        yield f"{summary(adoptable, ', ')}: {ADOPTABLE}; {ADOPT_HINT}, after you stop this run"


def _overridden_setting_notices(plan: Plan) -> Iterator[str]:
    """Warns of changed settings that have no effect, because each system in the run has its own value for them."""
    systems = systems_in(plan.settings)
    built = {stage.id: stage.key_settings for stage in plan.stages if stage.name not in plan.used}
    keys_by_system = defaultdict(list)
    for key in plan.request.changes(plan.settings):
        # A stage's variant is its system's name, with any seed. The main model's stages have no variant.
        names = {stage.variant.partition("-seed-")[0] for stage, settings in built.items() if key in settings}
        if all(name in systems and systems[name].settings.get(key) != plan.settings[key] for name in names):
            for name in names:
                keys_by_system[name].append(key)
    for system, keys in sorted(keys_by_system.items()):
        yield (
            f"{system} has its own value for {summary(keys, ', ')}, so your value has no effect on this run. "
            f"To change that system, set systems.{system}.set.{keys[0]}"
        )


def input_check(plan: Plan, pending: list[Stage]) -> Job | None:
    """Returns one job that checks the runner's options and every stage's files."""
    jobs = [*_runner_checks(plan, pending), *_stage_checks(plan, pending), *_external_folder_checks(plan, pending)]
    if "cloze" in plan.raw_files and (sets := _sets_to_fit_on(plan)):
        cloze = plan.job(plan.graph["cloze"], {}, "")
        jobs.append(replace(cloze, function="pipelines.stories.cloze.require_answers", arguments={"sets": sets}))
    if plan.compute.torchrun and any(stage.trains for stage in pending):
        jobs.append(Job("model.training.launch.check", settings=by_section(plan.settings, ["compute"])))
    return Job("common.worker.call_subjobs", subjobs=jobs) if jobs else None


def _runner_checks(plan: Plan, pending: list[Stage]) -> list[Job]:
    """Returns one check of the runner for all the Beam stages, or none if there is nothing to check."""
    jobs = [plan.job(stage, plan.used, plan.store.url) for stage in pending if stage.kind is StageKind.BEAM]
    has_remote_work = jobs and plan.beam.runner != "DirectRunner"
    # Options are checked even if no Beam stage is pending, because a mistyped storycloze option is parsed as Beam's.
    if not has_remote_work and not plan.beam.options:
        return []
    settings = by_section(plan.settings, ["beam"])
    return [Job("pipelines.beam.runners.check", plan.store.url, settings=settings, subjobs=jobs)]


def _stage_checks(plan: Plan, pending: list[Stage]) -> list[Job]:
    """Returns each stage's input check. Stages that read the same files with the same code share one check."""
    distinct = {
        repr((stage.code.check, stage.code.models, stage.files, stage.arguments, filters_in(stage))): stage
        for stage in pending
        if stage.code.check
    }
    return [replace(plan.job(stage, {}, ""), function=stage.code.check) for stage in distinct.values()]


def _external_folder_checks(plan: Plan, pending: list[Stage]) -> Iterator[Job]:
    """Yields a job to load each `--use` or `continue_from` folder that has no manifest or needs a user's code."""
    needed = {name for stage in pending for name in (*stage.needs, f"{stage.name}.continue_from")}
    for name in needed & plan.external.keys():
        stage = plan.graph[name.partition(".")[0]]
        artifact = plan.external[name]
        if stage.role not in ("bpe", "pretrain", "finetune"):
            continue
        if not artifact.manifest.stage or read_code_copy(artifact.url):
            inputs = {stage.role: artifact.url}
            yield Job("model.folder.check", inputs=inputs, user_files=user_files(stage.code.classes))


def _sets_to_fit_on(plan: Plan) -> list[str]:
    """Returns the sets whose answers are needed to train the supervised systems that the user asked for by name.

    The sets of other supervised systems are not checked, because those systems are skipped if answers are missing.
    """
    named = [name for target in plan.targets for name in named_systems(plan.settings, target)]
    scoring = [stage for stage in plan.stages if stage.kind is StageKind.SCORING]
    systems = [stage.system for stage in scoring if stage.name in plan.targets or stage.system.name in named]
    return sorted({system.fitted_on for system in systems if system.supervised})


def hardware_check(plan: Plan, pending: list[Stage], artifacts: Artifacts) -> Job | None:
    """Returns a job that tries one step of the pending training stages, or None if no stage needs a trial.

    On a GPU or in Docker, every stage is tried. On a CPU, only the stages that `_is_risky` selects are tried.
    """
    trainings = [stage for stage in pending if stage.trains]
    try_every_stage = plan.compute.image or expects_gpu(plan.settings)
    tried = trainings if try_every_stage else [stage for stage in trainings if _is_risky(plan, stage)]
    if not tried:
        return None
    job = trial_job("model.training.trials.check", plan, tried, artifacts)
    if plan.compute.image and not files.is_local(plan.store.url):
        job = replace(job, inputs=job.inputs | {"store": plan.store.url})
    return replace(job, arguments={"expects_gpu": expects_gpu(plan.settings)})


def _is_risky(plan: Plan, stage: Stage) -> bool:
    """Returns whether a training stage is likely enough to fail on a CPU that a trial step is worth its time."""
    if stage.training.precision == "mixed" or stage.training.batch_pairs >= LARGE_BATCH:
        return True
    if any(map(is_user_class, stage.code.classes)):
        return True
    if not (network_section := settings_up_to(plan.graph, stage).get("network")):
        return False
    network = NetworkSettings(**network_section)
    width = max(network.embedding, network.hidden, network.sentence_hidden)
    depth = max(network.sentence_layers, network.document_layers, network.decoder_layers)
    return width >= LARGE_WIDTH or depth >= LARGE_DEPTH
