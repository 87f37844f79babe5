from typing import Annotated

from typer import Argument, Context

from flows.cli import options
from flows.cli.options import log, request_from


def export(
    context: Context,
    system: Annotated[str, Argument(metavar="SYSTEM", help="The system to export, such as entailment or bow.")],
    folder: Annotated[str, Argument(metavar="DIR", help="The output folder, which must be new or empty.")],
    run: options.Run = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Export a system to a standalone folder with a model card."""
    from flows.commands.export import export_system

    export_system(request_from(context), system, folder, run, log)
    print(folder)
