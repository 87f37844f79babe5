from typing import Annotated

from typer import Argument

from flows.cli import options
from flows.cli.options import show


def diff(
    first: Annotated[str, Argument(metavar="RUN", help="The first run: a name, an id or `latest`.")],
    second: Annotated[str, Argument(metavar="RUN", help="The second run: a name, an id or `latest`.")],
    store: options.StoreUrl = options.DEFAULT_STORE,
) -> None:
    """Compare the settings, inputs, code and metrics of two runs."""
    from common.files import absolute
    from flows.commands.diff import differences

    show(differences(absolute(store), first, second))
