"""Preflight checks: jobs that refuse, before any long work, what is bound to fail."""

from collections.abc import Iterator
from dataclasses import replace

from common import files
from common.job import Job
from common.user_code import is_user_class
from flows.config.schema import by_section, expects_gpu
from flows.engine.cache_miss import ADOPT_HINT, ADOPTABLE
from flows.engine.plan import Artifacts, Plan, Status
from flows.engine.trials import trial_job
from flows.graph.stage import Stage, StageId, StageKind, settings_up_to
from flows.store.keys import summary
from flows.store.user_files import user_files
from model.user_code.copies import read_code_copy
from pipelines.funnel import skipped_files_notice

# From these sizes on, a network or its batch may well not fit in memory.
LARGE_WIDTH, LARGE_DEPTH, LARGE_BATCH = 1024, 32, 10_000


def notices(plan: Plan, statuses: list[Status]) -> Iterator[str]:
    """Yields the warnings that a user should see before the work starts."""
    for missing in plan.missing_data:
        yield f"this run goes only as far as your data allows. {missing}"
    pending = {status.stage for status in statuses if not status.artifact}
    roles_to_read = {role for name in pending for role in plan.graph[name].files}
    for role, skipped in plan.sources.skipped_files.items():
        if skipped and role in roles_to_read:
            yield skipped_files_notice(sorted(skipped))
    for role, stores in plan.sources.skipped_stores.items():
        if stores and StageId("segment", role).name in pending:
            yield f"skipped in {role}, since each looks like a store or a model: {', '.join(sorted(stores))}"
    if "pairs" in pending and plan.raw_files.get("cloze") == {}:
        yield "there is no set of cases, so nothing is kept out of the training text"
    if "bpe" in pending and plan.settings["bpe.use_stories"] and "stories" not in plan.graph["bpe"].needs:
        yield "there are no stories, so the vocabulary is learned from the corpus alone"
    if adoptable := [status.stage for status in statuses if status.reason.startswith(ADOPTABLE)]:
        yield f"{summary(adoptable, ', ')}: {ADOPTABLE}; {ADOPT_HINT}, once you have stopped this run"


def input_check(plan: Plan, pending: list[Stage]) -> Job | None:
    """Returns one job that checks the runner's options and every stage's files."""
    jobs = [*_runner_checks(plan, pending), *_stage_checks(plan, pending), *_folder_checks(plan, pending)]
    if "cloze" in plan.raw_files and (sets := _sets_to_fit_on(plan)):
        cloze = plan.job(plan.graph["cloze"], {}, "")
        jobs.append(replace(cloze, function="pipelines.stories.cloze.require_answers", arguments={"sets": sets}))
    if plan.settings["compute.torchrun"] and any(stage.trains for stage in pending):
        jobs.append(Job("model.training.launch.check", settings=by_section(plan.settings, ["compute"])))
    return Job("common.worker.call_subjobs", subjobs=jobs) if jobs else None


def _runner_checks(plan: Plan, pending: list[Stage]) -> list[Job]:
    check, options = "pipelines.beam.runners.check", plan.settings["beam.options"]
    if not options and plan.settings["beam.runner"] == "DirectRunner":
        return []
    jobs = [plan.job(stage, plan.used, plan.store.url) for stage in pending if stage.kind is StageKind.BEAM]
    if options and not jobs:  # A mistyped option of ours is among Beam's, and must be refused.
        return [Job(check, plan.store.url, settings=by_section(plan.settings, ["beam"]))]
    return [replace(job, function=check) for job in jobs]


def _stage_checks(plan: Plan, pending: list[Stage]) -> list[Job]:
    """Returns the stages' own checks, once for those that read the same files with the same code."""
    distinct = {
        repr((stage.code.check, stage.code.models, stage.files, stage.arguments)): stage
        for stage in pending
        if stage.code.check
    }
    return [replace(plan.job(stage, {}, ""), function=stage.code.check) for stage in distinct.values()]


def _folder_checks(plan: Plan, pending: list[Stage]) -> Iterator[Job]:
    """Yields a job that loads each external folder that has no manifest, or needs a user's code."""
    needed = {name for stage in pending for name in (*stage.needs, f"{stage.name}.continue_from")}
    for name in needed & plan.external.keys():
        stage, manifest = plan.graph[name.partition(".")[0]], plan.external[name].manifest
        if stage.role in ("bpe", "pretrain", "finetune") and (
            not manifest.stage or read_code_copy(plan.external[name].url)
        ):
            inputs = {stage.role: plan.external[name].url}
            yield Job("model.folder.check", inputs=inputs, user_files=user_files(stage.code.classes))


def _sets_to_fit_on(plan: Plan) -> list[str]:
    """Returns the sets of the supervised systems that were named. Others are left out if they cannot be fitted."""
    named = [name for target in plan.targets for name in plan.settings.get(f"{target}.systems", ())]
    scoring = [stage for stage in plan.stages if stage.kind is StageKind.SCORING]
    systems = [stage.system for stage in scoring if stage.name in plan.targets or stage.system.name in named]
    return sorted({system.fitted_on for system in systems if system.supervised})


def hardware_check(plan: Plan, pending: list[Stage], artifacts: Artifacts) -> Job | None:
    """Returns a job that takes a step of each pending training, except small built-in networks on a CPU."""
    trainings = [stage for stage in pending if stage.trains]
    always = plan.settings["compute.image"] or expects_gpu(plan.settings)
    tried = trainings if always else [stage for stage in trainings if _is_risky(plan, stage)]
    if not tried:
        return None
    job = trial_job("model.training.trials.check", plan, tried, artifacts)
    if plan.settings["compute.image"] and not files.is_local(plan.store.url):
        job = replace(job, inputs=job.inputs | {"store": plan.store.url})
    return replace(job, arguments={"expects_gpu": expects_gpu(plan.settings)})


def _is_risky(plan: Plan, stage: Stage) -> bool:
    training, network = stage.settings[stage.role], settings_up_to(plan.graph, stage).get("network")
    if training["precision"] == "mixed" or training["batch_pairs"] >= LARGE_BATCH:
        return True
    if any(map(is_user_class, stage.code.classes)):
        return True
    if not network:
        return False
    width = max(network[name] for name in ("embedding", "hidden", "sentence_hidden"))
    depth = max(network[f"{part}_layers"] for part in ("sentence", "document", "decoder"))
    return width >= LARGE_WIDTH or depth >= LARGE_DEPTH
