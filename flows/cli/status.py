from typer import Context

from flows.cli import options
from flows.cli.options import log, run_request, show, show_json


def status(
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
    as_json: options.AsJson = False,
) -> None:
    """Show which stages are cached, running or pending, and why."""
    from flows.commands.status import status_rows
    from flows.engine.cache_miss import ADOPTABLE
    from flows.engine.plan import Plan

    rows = status_rows(Plan(run_request(context)), log)
    if as_json:
        show_json(rows)
    else:
        width = max(len(row["stage"]) for row in rows)
        show("\n".join("{stage:<{width}}  {state:<8} {reason}".format(**row, width=width) for row in rows))
        if any(row["reason"].startswith(ADOPTABLE) for row in rows):
            log("Run `storycloze adopt` first. Once it has reused these stages, later stages may be cached too.")
