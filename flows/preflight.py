"""What can be checked before any long work, as jobs."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from common.errors import InputError
from common.job import Job
from common.user_code import is_users
from flows.cache.recipes import summary
from flows.cache.users_code import users_files
from flows.configuration.file_search import paperwork_notice
from flows.configuration.machines import expects_gpu
from flows.configuration.sections import by_section
from flows.plan import Plan, Status
from flows.reasons import ADOPT_HINT, ADOPTABLE
from flows.stages.stage import Stage, Work, settings_up_to
from flows.trials import trial_job

# From these sizes on, a network or its batch may well not fit in memory.
LARGE_WIDTH, LARGE_DEPTH, LARGE_BATCH = 1024, 32, 10_000


def pending_stages(plan: Plan, statuses: list[Status]) -> list[Stage]:
    pending = [status for status in statuses if not status.artifact]
    for name, _, reason in pending:
        if plan.request.only and name not in (*plan.targets, *plan.request.force) and not _fits_a_target(plan, name):
            raise InputError(
                f"--only forbids building {name}, which is not cached ({reason}). "
                f"Leave out --only, or give it with --use {name}=URL."
            )
    return [plan.graph[status.stage] for status in pending]


def _fits_a_target(plan: Plan, name: str) -> bool:
    """To ask for a system's evaluation is to ask for its fit."""
    stage = plan.graph[name]
    return stage.role == "fit" and f"evaluate{stage.suffix}" in (*plan.targets, *plan.request.force)


def notices(plan: Plan, statuses: list[Status]) -> Iterator[str]:
    """What a user should know before the work starts."""
    for lack in plan.shortfall:
        yield f"this run goes only as far as your data allows. {lack}"
    pending = {status.stage for status in statuses if not status.artifact}
    for role, passed_over in plan.sources.paperwork.items():
        if passed_over and f"segment-{role}" in pending:
            yield paperwork_notice(sorted(passed_over))
    for role, stores in plan.sources.stores.items():
        if stores and f"segment-{role}" in pending:
            yield f"taken for a store or a model, and not read as {role}: {', '.join(sorted(stores))}"
    if "pairs" in pending and plan.raw_files.get("cloze") == {}:
        yield "there is no set of cases, so nothing is kept out of the training text"
    if "bpe" in pending and plan.settings["bpe.use_stories"] and "stories" not in plan.graph["bpe"].needs:
        yield "there are no stories, so the pieces are learned from the corpus alone"
    if adoptable := [status.stage for status in statuses if status.reason.startswith(ADOPTABLE)]:
        yield f"{summary(adoptable, ', ')}: {ADOPTABLE}; {ADOPT_HINT}, once you have stopped this run"


def input_check(plan: Plan, pending: list[Stage]) -> Job | None:
    """One job for the runner's options and every stage's files, so that imports are paid for once."""
    jobs = [*_runner_checks(plan, pending), *_stage_checks(plan, pending), *_folder_checks(plan, pending)]
    if "cloze" in plan.raw_files and (sets := _sets_to_fit_on(plan)):
        cloze = plan.job(plan.graph["cloze"], {}, "")
        settings = cloze.settings | {"fitting": {"sets": sets}}
        jobs.append(replace(cloze, function="pipelines.stories.cloze.require_answers", settings=settings))
    if plan.settings["compute.torchrun"] and any(stage.trains for stage in pending):
        jobs.append(Job("model.training.launch.check", "", by_section(plan.settings, ["compute"])))
    return Job("flows.execution.checks.run_checks", "", {"checks": {"jobs": list(map(asdict, jobs))}}) if jobs else None


def _runner_checks(plan: Plan, pending: list[Stage]) -> list[Job]:
    jobs = [plan.job(stage, plan.used, plan.store.url) for stage in pending if stage.work is Work.BEAM]
    if not plan.settings["beam.options"] and plan.settings["beam.runner"] == "DirectRunner":
        return []
    if plan.settings["beam.options"] and not jobs:  # A mistyped option of ours is among Beam's, and must be refused.
        jobs = [Job("", plan.store.url, by_section(plan.settings, ["beam"]))]
    return [replace(job, function="pipelines.beam.runners.check") for job in jobs]


def _stage_checks(plan: Plan, pending: list[Stage]) -> list[Job]:
    """Stages of several systems may read the same files with the same code, and are then checked once."""
    distinct = {
        repr((stage.code.check, stage.code.models, stage.files, stage.settings.get("system"))): stage
        for stage in pending
        if stage.code.check
    }
    return [replace(plan.job(stage, {}, ""), function=stage.code.check) for stage in distinct.values()]


def _folder_checks(plan: Plan, pending: list[Stage]) -> Iterator[Job]:
    """A borrowed folder is loaded if it has no manifest to vouch for it, or needs a user's code."""
    needed = {name for stage in pending for name in (*stage.upstream, f"{stage.name}.continue_from")}
    for name in needed & plan.borrowed.keys():
        stage, manifest = plan.graph[name.partition(".")[0]], plan.borrowed[name].manifest
        if stage.role in ("bpe", "pretrain", "finetune") and (
            "key" not in manifest or "network.py" in manifest["files"]
        ):
            trusted = {"users_files": users_files(stage.code.classes)}
            yield Job("model.folder.check", "", trusted, {stage.role: plan.borrowed[name].url})


def _sets_to_fit_on(plan: Plan) -> list[str]:
    """Of the supervised systems that were asked for by name. Any other is left out if it cannot be fitted."""
    named = [name for target in plan.targets for name in plan.settings.get(f"{target}.systems", ())]
    systems = [
        stage.settings["system"]
        for stage in plan.stages
        if stage.work is Work.SCORING and (stage.name in plan.targets or stage.settings["system"]["name"] in named)
    ]
    return sorted({system["fitted_on"] for system in systems if system["supervised"]})


def hardware_check(plan: Plan, pending: list[Stage]) -> Job | None:
    """A real step of each pending training, unless all of it is ours, small, and runs in plain ways on a CPU."""
    trainings = [stage for stage in pending if stage.trains]
    special = plan.settings["compute.image"] or expects_gpu(plan.settings)
    tried = trainings if special else [stage for stage in trainings if _may_not_run(plan, stage)]
    if not tried:
        return None
    artifacts = {status.stage: status.artifact for status in plan.statuses() if status.artifact}
    return trial_job("model.training.trials.check", plan, tried, artifacts)


def _may_not_run(plan: Plan, stage: Stage) -> bool:
    training, network = stage.settings[stage.role], settings_up_to(plan.graph, stage).get("network")
    if training["precision"] == "mixed" or training["batch_pairs"] >= LARGE_BATCH:
        return True
    if any(map(is_users, stage.code.classes)):
        return True
    if not network:
        return False
    width = max(network[name] for name in ("embedding", "hidden", "sentence_hidden"))
    depth = max(network[f"{part}_layers"] for part in ("sentence", "document", "decoder"))
    return width >= LARGE_WIDTH or depth >= LARGE_DEPTH
