import os
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from common.redaction import redact
from flows.cli import options
from flows.cli.options import log, request_from, show

if TYPE_CHECKING:
    from flows.config.request import Request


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
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,C", help="One run for each value. Repeat it for each combination.")
    ] = None,
    untracked: Annotated[bool, Option("--untracked", help="The same stages and keys, with no Prefect.")] = False,
) -> None:
    """Build these stages and what they need."""
    request = request_from(context)
    if request.sweep:
        _run_sweep(request, untracked)
    else:
        _show_results(request, _build(request, untracked))


def _build(request: "Request", untracked: bool) -> dict[str, str]:
    from flows.engine.untracked import needs_tracking, run_untracked

    if untracked or not needs_tracking(request):
        return run_untracked(request)
    # The terminal shows all that matters, and the server still gets every log line.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # Prefect's own five would hold back the results for minutes, if the server is away at the end.
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
    from flows.flow import run_flow

    return run_flow(request, log)


def _run_sweep(request: "Request", untracked: bool) -> None:
    """Ends with the runs side by side. No test accuracy is printed, since none may choose among them."""
    from common.files import absolute
    from flows.engine.sweep import checked_sweep, run_each
    from flows.report.runs import run_table, summarise_runs
    from flows.store.runs import read_runs, run_names

    requests, store = checked_sweep(request), absolute(request.store)
    earlier, names = set(run_names(store)), {each.name for each in requests}
    try:
        run_each(requests, partial(_build, untracked=untracked), log)
    finally:
        if own := [run for run in read_runs(store) if run.name not in earlier and run.given_name in names]:
            show(run_table(summarise_runs(store, own), with_commands=False))


def _show_results(request: "Request", folders: dict[str, str]) -> None:
    from flows.report.tables import as_text, claim_rows, read_claims, result_rows, summary_metrics

    for rows in filter(None, [result_rows(summary_metrics(folders)), claim_rows(read_claims(folders))]):
        print(as_text(rows), end="\n\n")
    # A run on part of the data may end short of the report.
    for stage in list(filter(folders.get, request.targets)) or ([] if request.stages else list(folders)[-1:]):
        show(f"{stage}: {redact(folders[stage])}{'/report.html' if stage in ('report', 'study') else ''}")
