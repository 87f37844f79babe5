import os
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from flows.cli import options
from flows.cli.options import log, run_request

if TYPE_CHECKING:
    from flows.config.request import Request
    from flows.engine.runner import Runner

_SWEEP_HELP = "Run once for each value of a setting. Repeat the option to run every combination of several settings."
_UNTRACKED_HELP = "Run without Prefect. The run builds the same stages and uses the same cache."


def run(
    context: Context,
    stages: options.Stages = None,
    from_run: options.FromRun = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
    runner: options.BeamRunner = None,
    image: options.Image = None,
    force: options.Force = None,
    only: options.Only = False,
    name: options.Name = None,
    sweep: Annotated[list[str] | None, Option(metavar="KEY=A,B,C", help=_SWEEP_HELP)] = None,
    untracked: Annotated[bool, Option("--untracked", help=_UNTRACKED_HELP)] = False,
) -> None:
    """Run the pipeline, reusing any stages that are cached.

    Builds the target stages and every stage that they depend on.
    """
    from flows.engine.sweep import run_sweep

    request = run_request(context)
    if request.sweep:
        run_sweep(request, partial(_build, untracked=untracked), log, lambda summary: print(summary.text))
    elif text := _build(request, untracked).summary.text:
        print(text)


def _build(request: "Request", untracked: bool) -> "Runner":
    from flows.engine.untracked import build_in_threads, needs_tracking

    if untracked or not needs_tracking(request):
        return build_in_threads(request)
    # The progress display replaces Prefect's console log. The server still receives every log line.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # Retry only twice. If the server is unreachable, Prefect's default of five retries delays the results by minutes.
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
    from flows.flow import run_flow

    return run_flow(request, log)
