from typing import Annotated

from typer import Argument, Context

from flows.cli import options
from flows.cli.options import log, request_from


def path(
    context: Context,
    stage: Annotated[str, Argument(metavar="STAGE")],
    run: options.Run = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Print where a stage's artifact is."""
    from flows.resolve.run import Needs, resolve_run

    print(resolve_run(request_from(context), run, Needs(stages=[stage]), log).folder(stage))
