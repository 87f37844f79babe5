"""`run --untracked`: builds the flow's stages in plain threads, with no Prefect."""

from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import partial
from importlib.util import find_spec

from common.errors import InputError
from flows.config.request import Request
from flows.engine.jobs import ignore_event, preload_libraries
from flows.engine.plan import Plan
from flows.engine.progress import Terminal
from flows.engine.runner import Runner, start_run, with_retries
from flows.graph.stage import Stage


def needs_tracking(request: Request) -> bool:
    """Returns whether any stage has to run. A wrong path or setting is rejected here, before a server is started."""
    plan = with_retries(partial(Plan, request), ignore_event)
    pending = plan.pending(with_retries(plan.statuses, ignore_event))
    plan.store.digests.save()  # Save the file hashes, so that the run need not hash the inputs again.
    if pending and not find_spec("prefect"):
        raise InputError("A tracked run needs Prefect, which is not installed here. Add --untracked to run without it.")
    preload_libraries(pending)
    return bool(pending)


def run_untracked(request: Request) -> dict[str, str]:
    """Returns the folder of each stage's artifact."""
    return build_in_threads(request).folders()


def build_in_threads(request: Request) -> Runner:
    """Returns the runner once it has built every stage."""
    with Terminal("checking the input") as terminal, start_run(request, partial(terminal.show, "run")) as runner:
        futures: dict[str, Future[None]] = {}

        def build(stage: Stage) -> None:
            for name in runner.waits_for(stage):
                futures[name].result()
            runner.build(stage, partial(terminal.show, stage.name))

        # The executor is not used in a `with` block. After a failure, leaving the block would wait for stages that
        # stop only when the runner is closed.
        threads = ThreadPoolExecutor(len(runner.plan.stages))
        for stage in runner.plan.stages:
            futures[stage.name] = threads.submit(build, stage)
        for future in as_completed(futures.values()):
            future.result()
        return runner
