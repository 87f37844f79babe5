from typing import Annotated

from typer import Option

from flows.cli import options
from flows.cli.options import log, show, show_json

_SORT_HELP = (
    "Sort by perplexity or validation_accuracy (best first), or by a setting that differs between the runs. "
    "Default: newest first."
)


def runs(
    sort: Annotated[str | None, Option(metavar="KEY", help=_SORT_HELP)] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    as_json: options.AsJson = False,
) -> None:
    """List the runs in the store, with their main metrics.

    Each row shows the settings that differ between runs, the perplexity on held-out text and the validation accuracy.
    """
    from common.files import absolute
    from flows.report.runs import run_table, sorted_runs, summarise_runs
    from flows.store.runs import read_runs

    rows = summarise_runs(absolute(store), read_runs(absolute(store))[::-1])
    rows = sorted_runs(rows, sort) if sort else rows
    if as_json:
        show_json(rows)
    elif rows:
        show(run_table(rows))
    else:
        log(f"{store} has no runs.")
