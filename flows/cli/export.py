from typing import Annotated

from typer import Argument, Context

from flows.cli import options
from flows.cli.options import log, request_from


def export(
    context: Context,
    system: Annotated[str, Argument(metavar="SYSTEM", help="Its name, such as entailment or bow.")],
    folder: Annotated[str, Argument(metavar="DIR", help="A new or empty folder.")],
    run: options.Run = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Write a system to a folder of its own, with a model card."""
    from flows.commands.export import export_system

    export_system(request_from(context), system, folder, run, log)
    print(folder)
