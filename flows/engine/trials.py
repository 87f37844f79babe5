"""Trial runs of a few steps of the pending training, for the preflight check and for `storycloze estimate`."""

from dataclasses import replace

from common.events import Log
from common.job import Counts, Job
from flows.config.schema import by_section, machine_count
from flows.engine.jobs import ignore_event, start_worker, stream_events
from flows.engine.plan import Artifacts, Plan, cached
from flows.graph.stage import Stage, settings_up_to, with_ancestors


def estimate_training(plan: Plan, log: Log) -> list[Counts]:
    """Runs a few steps of each pending training stage, and returns its estimated time and memory."""
    artifacts = cached(plan.statuses())
    pending = [stage for stage in plan.stages if stage.trains and stage.name not in artifacts]
    if pending and machine_count(plan.settings) > 1:
        log("The times are for this machine alone. Several machines share the steps, but add communication time.")
    estimates = []
    for stage in pending:
        log(f"Running a few steps of {stage.name}.")
        with start_worker(trial_job("model.training.trials.estimate", plan, [stage], artifacts), trains=True) as worker:
            estimates.append({"stage": stage.name, **stream_events(worker, ignore_event)})
    return estimates


def trial_job(function: str, plan: Plan, stages: list[Stage], artifacts: Artifacts) -> Job:
    """Returns a single-machine job that calls `function`, with a subjob for each stage."""
    jobs = [_stage_trial(plan, stage, artifacts) for stage in stages]
    return Job(
        function,
        subjobs=jobs,
        settings={"compute": by_section(plan.settings, ["compute"])["compute"] | {"torchrun": ()}},
        # The subjobs' folders are listed as inputs, so that they are mounted if the trial runs in a container.
        inputs={folder: folder for job in jobs for folder in (*job.inputs.values(), job.output) if folder},
        user_files={name: path for job in jobs for name, path in job.user_files.items()},
    )


def _stage_trial(plan: Plan, stage: Stage, artifacts: Artifacts) -> Job:
    unfinished = plan.store.unfinished(stage.name, plan.recipe(stage, artifacts).key)
    job = plan.job(stage, artifacts, unfinished or "")
    # If the model that this stage starts from is not built yet, the trial uses the tokenizer or the `continue_from`
    # model further upstream, which gives a network of the same shape.
    upstream_inputs = {}
    for upstream in with_ancestors(plan.graph, stage.needs, artifacts):
        if upstream.role == "bpe" and upstream.name in artifacts:
            upstream_inputs["bpe"] = artifacts[upstream.name].url
        if upstream.name in plan.continued:
            upstream_inputs[upstream.role] = plan.continued[upstream.name].url
    upstream_settings = settings_up_to(plan.graph, stage)
    settings = {
        name: upstream_settings[name] for name in ("network", "bpe") if name in upstream_settings
    } | job.settings
    # With N machines, each processes 1/N of a batch. The trial runs on one, so it accumulates N times as many
    # micro-batches to keep their size the same.
    accumulation = stage.training.accumulation * machine_count(plan.settings)
    settings[stage.role] = settings[stage.role] | {"accumulation": accumulation}
    return replace(job, settings=settings, inputs=upstream_inputs | job.inputs)
