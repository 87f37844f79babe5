"""Provides the benchmarks' command line, writes their results, and measures the cost of child processes."""

import argparse
import json
import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from common import files
from common.parallel import available_cores
from common.versions import ROOT, library_version
from flows.config.data_folder import SAMPLE
from flows.config.request import Request
from flows.engine.runner import start_run

SAMPLE_SECONDS = 0.05
LAUNCH = """
import json, sys
from benchmarks.measuring import build
from flows.config.request import Request
build(Request(**json.loads(sys.argv[1])))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    # The peak memory of the largest single process.
    megabytes: float

    def less(self, start_up: "Cost") -> "Cost":
        return Cost(self.wall - start_up.wall, self.cpu - start_up.cpu, self.megabytes)


def cost_of_children(work: Callable[[], object]) -> Cost:
    """Runs `work`, and polls its child processes' cost. rusage would miss Beam's workers, which are not reaped."""
    cpu: dict[int, float] = {}
    peak = 0
    ended = threading.Event()

    def sample() -> None:
        nonlocal peak
        while not ended.wait(SAMPLE_SECONDS):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    cpu[child.pid] = sum(child.cpu_times()[:2])
                    peak = max(peak, child.memory_info().rss)

    sampler = threading.Thread(target=sample)
    began = time.perf_counter()
    sampler.start()
    try:
        work()
    finally:
        wall = time.perf_counter() - began
        ended.set()
        sampler.join()
    return Cost(wall, sum(cpu.values()), peak / 1e6)


def build(request: Request) -> dict[str, str]:
    """Builds the stages without Prefect, and returns each one's folder."""
    with start_run(request, lambda event: None, preflight=False) as runner:
        for stage in runner.plan.stages:
            runner.build(stage, lambda event: None)
        return runner.folders()


def cost_of_stage(name: str, checkout: Path = ROOT, **options: Any) -> Cost:
    """Builds a stage from a new launcher, so that the cost includes every import. `options` are a Request's fields."""
    request = json.dumps({"stages": [name], **options})
    return cost_of_children(lambda: run_python(LAUNCH, request, checkout=checkout))


def run_python(script: str, *arguments: str, checkout: Path = ROOT, **environment: str) -> None:
    """Runs the script in a new interpreter, with `checkout` on the import path."""
    command = [sys.executable, "-P", "-c", script, *arguments]
    result = subprocess.run(
        command, env={**os.environ, **environment, "PYTHONPATH": str(checkout)}, capture_output=True
    )
    if result.returncode:
        raise SystemExit(result.stderr.decode())


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def medians(runs: list[Any]) -> Any:
    """Returns the median of each metric in these nested dictionaries."""
    if isinstance(runs[0], dict):
        return {name: medians([run[name] for run in runs]) for name in runs[0]}
    return statistics.median(runs)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", default=SAMPLE, help="the data folder, as for `storycloze run`")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--runs", type=int, default=3, help="number of runs; each reported time is their median")
    return parser


def record(out: Path, libraries: list[str], results: dict[str, Any]) -> None:
    write_record(out, libraries, results)
    print(out.read_text(), end="")


def write_record(out: Path, libraries: list[str], results: dict[str, Any]) -> None:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    hardware = {
        "processor": model[1] if model else platform.processor(),
        "cores": available_cores(),
        "gigabytes": round(psutil.virtual_memory().total / 2**30),
    }
    versions = {"python": platform.python_version(), **{name: library_version(name) for name in libraries}}
    files.write_json(str(out), {**results, "versions": versions, "hardware": hardware})
