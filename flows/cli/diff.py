from typing import Annotated

from typer import Argument

from flows.cli import options
from flows.cli.options import show


def diff(
    first: Annotated[str, Argument(metavar="RUN", help="A run's name or id, or `latest`.")],
    second: Annotated[str, Argument(metavar="RUN", help="Another.")],
    store: options.StoreUrl = options.DEFAULT_STORE,
) -> None:
    """Show how two runs' settings, inputs and code differ, and their metrics side by side."""
    from common.files import absolute
    from flows.commands.diff import differences

    show(differences(absolute(store), first, second))
