from datetime import timedelta

from rich.filesize import decimal
from typer import Context

from common.job import Counts
from flows.cli import options
from flows.cli.options import log, run_request, show_json


def estimate(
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
    """Estimate the time, memory and disk that training will need.

    The estimate is measured by running a few steps of each training stage that is not cached.
    """
    from flows.engine.plan import Plan
    from flows.engine.trials import estimate_training
    from flows.report.tables import as_text

    estimates = estimate_training(Plan(run_request(context)), log)
    if as_json:
        show_json(estimates)
    elif estimates:
        print(as_text([*map(_row, estimates), _total(estimates)]))
    else:
        log("No training is pending.")


def _row(estimate: Counts) -> dict[str, str]:
    return {
        "stage": estimate["stage"],
        **_costs(estimate["seconds"], estimate["peak_bytes"], estimate["disk_bytes"]),
        "steps": f"{estimate['steps']:,}",
        "measured on": f"{estimate['device']}, {'real' if estimate['real_text'] else 'synthetic'} text",
    }


def _total(estimates: list[Counts]) -> dict[str, str]:
    seconds = sum(stage["seconds"] for stage in estimates)
    peak_bytes = max(stage["peak_bytes"] for stage in estimates)
    disk_bytes = sum(stage["disk_bytes"] for stage in estimates)
    return {"stage": "all", **_costs(seconds, peak_bytes, disk_bytes), "steps": "", "measured on": ""}


def _costs(seconds: float, peak_bytes: int, disk_bytes: int) -> dict[str, str]:
    return {"time": str(timedelta(seconds=round(seconds))), "memory": decimal(peak_bytes), "disk": decimal(disk_bytes)}
