from typing import Annotated

from typer import Argument, Context

from flows.cli import options
from flows.cli.options import log, request_from


def path(
    context: Context,
    stage: Annotated[str, Argument(metavar="STAGE", help="The stage's name, such as finetune.")],
    run: options.Run = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Print the path or URL of a stage's output folder."""
    from flows.resolve.run import Needs, resolve_run

    print(resolve_run(request_from(context), run, Needs(stages=[stage]), log).folder(stage))
