from flows.cli import options
from flows.cli.options import log, show_json


def runs(store: options.StoreUrl = options.DEFAULT_STORE, as_json: options.AsJson = False) -> None:
    """List the store's runs, the newest first."""
    from common.files import absolute
    from flows.report.diff import run_row
    from flows.report.tables import as_text
    from flows.store.runs import read_runs

    rows = [run_row(run) for run in reversed(read_runs(absolute(store)))]
    if as_json:
        show_json(rows)
    elif rows:
        print(as_text(rows))
    else:
        log(f"{store} has no runs.")
