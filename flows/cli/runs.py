from typing import Annotated

from typer import Argument, Option

from flows.cli import options
from flows.cli.options import log, show, show_json

_NAMES_HELP = "The runs to show, each a name, an id, or the --name of a sweep. Default: all runs."
_SORT_HELP = (
    "Sort by perplexity or validation_accuracy (best first), or by a setting that differs between the runs. "
    "Default: newest first."
)
_PLOT_HELP = (
    "Also write a figure (.svg, .pdf or .png) of the runs' held-out curves, and of validation accuracy against the "
    "swept setting. Without RUN, it shows the latest sweep, or the latest finished runs if there is no sweep."
)
_SYSTEM_HELP = "The system that --plot shows. Default: the first one whose results differ between the runs."


def runs(
    names: Annotated[list[str] | None, Argument(metavar="[RUN]...", help=_NAMES_HELP, show_default=False)] = None,
    sort: Annotated[str | None, Option(metavar="KEY", help=_SORT_HELP)] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help=_PLOT_HELP)] = None,
    system: Annotated[str | None, Option(metavar="NAME", help=_SYSTEM_HELP)] = None,
    commands: Annotated[bool, Option("--commands", help="Also show each run's command.")] = False,
    store: options.StoreUrl = options.DEFAULT_STORE,
    as_json: options.AsJson = False,
) -> None:
    """List the runs in the store, with their main metrics.

    Each run shows the settings that differ between runs. Each of its systems shows its size, its amount of training,
    its perplexity on held-out text and its validation accuracy.
    """
    from common.errors import InputError
    from common.files import absolute
    from flows.report.run_choice import named_runs, runs_to_plot
    from flows.report.run_table import run_table
    from flows.report.runs import sorted_runs, summarise_runs
    from flows.store.runs import read_runs

    if plot is not None:
        from flows.report.run_plot import plot_format, plot_runs  # It imports matplotlib, which is slow to load.

        plot_format(plot)
    elif system:
        raise InputError("--system chooses the system of a figure. Add --plot FILE, or leave out --system.")
    url = absolute(store)
    if names:
        records = named_runs(url, names)
    elif plot:
        records = runs_to_plot(url, log)
    else:
        records = read_runs(url)[::-1]
    rows = summarise_runs(url, records)
    rows = sorted_runs(rows, sort) if sort else rows
    if plot:
        plot_runs(url, records, plot, system, log)
    if as_json:
        show_json(rows)
    elif rows:
        show(run_table(rows, with_commands=commands))
    else:
        log(f"{store} has no runs.")
