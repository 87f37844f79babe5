import os
from typing import Annotated

from typer import Context, Option

from common.redaction import redact
from flows.cli import options
from flows.cli.options import log, request_from, show


def run(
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
    only: options.Only = False,
    name: options.Name = None,
    untracked: Annotated[bool, Option("--untracked", help="The same stages and keys, with no Prefect.")] = False,
) -> None:
    """Build these stages and what they need."""
    from flows.engine.untracked import needs_tracking, run_untracked
    from flows.report.tables import as_text, claim_rows, read_claims, result_rows, summary_metrics

    request = request_from(context)
    if untracked or not needs_tracking(request):
        folders = run_untracked(request)
    else:
        # The terminal shows all that matters, and the server still gets every log line.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        # Prefect's own five would hold back the results for minutes, if the server is away at the end.
        os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
        from flows.flow import run_flow

        folders = run_flow(request, log)

    for rows in filter(None, [result_rows(summary_metrics(folders)), claim_rows(read_claims(folders))]):
        print(as_text(rows), end="\n\n")
    # A run on part of the data may end short of the report.
    for stage in list(filter(folders.get, request.targets)) or ([] if request.stages else list(folders)[-1:]):
        show(f"{stage}: {redact(folders[stage])}{'/report.html' if stage in ('report', 'study') else ''}")
