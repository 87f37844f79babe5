"""Runs that ended before a temporary server could hear of them: all was cached, or they were stopped early.

Such a run's record waits beside Prefect's database, and goes in when `run` or `serve` next starts a server.
"""

import time
from pathlib import Path
from typing import Any

from common import files
from flows.build import Builder
from flows.cache.runs import FINISHED
from flows.orchestration.server import prefect_home


def _folder() -> Path:
    return prefect_home() / "storycloze-backlog"


def add_to_backlog(builder: Builder) -> None:
    """Once it has been closed."""
    record = builder.run.record
    run = {
        "parameters": builder.plan.request.flow_parameters(),
        # Prefect takes no time but its own, so the name tells the true one.
        "name": f"{record.label} of {record.started:%Y-%m-%d %H.%M.%S} UTC",
        "outcome": record.outcome,
        "tasks": {
            stage: "Completed" if artifact.manifest.get("run") == record.name else "Cached"
            for stage, artifact in builder.artifacts.items()
        },
    }
    files.write_json(str(_folder() / f"{time.time_ns()}.json"), run)


def deliver_backlog() -> None:
    """To the server that this process is connected to."""
    for path in sorted(_folder().glob("*.json")):
        try:
            taken = path.rename(path.with_suffix(".taken"))
        except FileNotFoundError:  # Another run's server has it.
            continue
        try:
            _record(files.read_json(str(taken)))
        except BaseException:
            taken.rename(path)
            raise
        taken.unlink()


def _record(run: dict[str, Any]) -> None:
    from prefect import get_client
    from prefect.states import Completed, Crashed, Running

    from flows.orchestration.pipeline import full_pipeline, stage_task

    end: Any = Completed() if run["outcome"] == FINISHED else Crashed(message="It was stopped.")
    with get_client(sync_client=True) as client:
        flow_run = client.create_flow_run(full_pipeline, run["name"], run["parameters"], state=Running())
        for stage, state in run["tasks"].items():
            client.create_task_run(stage_task(stage), flow_run.id, stage, name=stage, state=Completed(name=state))
        client.set_flow_run_state(flow_run.id, end, force=True)
