from typer import Context

from common.redaction import redact
from flows.cli import options
from flows.cli.options import log, request_from, show, show_json


def status(
    context: Context,
    stages: options.Stages = None,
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
    """Show what is cached, what would run, and why."""
    from flows.engine.cache_miss import ADOPTABLE
    from flows.engine.plan import Plan

    rows = [
        {"stage": stage, "state": "cached" if artifact else "pending", "reason": redact(reason)}
        for stage, artifact, reason in Plan(request_from(context)).statuses()
    ]
    if as_json:
        show_json(rows)
    else:
        width = max(len(row["stage"]) for row in rows)
        show("\n".join("{stage:<{width}}  {state:<8} {reason}".format(**row, width=width) for row in rows))
        if any(row["reason"].startswith(ADOPTABLE) for row in rows):
            log("Run `storycloze adopt` first: the stages after those that it reuses may then be reused too.")
