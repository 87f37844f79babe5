"""Runs the stages' checks in one process, so that their imports are paid for once."""

from pkgutil import resolve_name

from common.job import Job


def run_checks(job: Job) -> None:
    for check in job.settings["checks"]["jobs"]:
        resolve_name(check["function"])(Job(**check))
