"""Measures the wall time of `storycloze run` on the sample: from scratch, and again with everything cached."""

import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.measuring import command_line, medians, record, run_python
from common.versions import ROOT


def two_runs(checkout: Path, data: str) -> dict[str, float]:
    """Times a first run and a cached run. The first run also creates Prefect's database, as for a new user."""
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["run", "--data", data, "--store", f"{scratch}/store"]
        for state in ("from_nothing", "cached"):
            began = time.perf_counter()
            run_python(
                "import runpy; runpy.run_module('flows.cli', run_name='__main__')",
                *arguments,
                checkout=checkout,
                PREFECT_HOME=scratch,
            )
            seconds[state] = time.perf_counter() - began
    return seconds


def race(data: str, other_checkout: Path | None) -> dict[str, Any]:
    ours = two_runs(ROOT, data)
    if not other_checkout:
        return {"seconds": ours}
    theirs = two_runs(other_checkout, data)
    return {"seconds": ours, "beside": theirs, "ratios": {state: theirs[state] / ours[state] for state in ours}}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--beside", type=Path, help="another checkout, which is timed alternately with this one")
    arguments = parser.parse_args()
    results = medians([race(arguments.data, arguments.beside) for _ in range(arguments.runs)])
    record(arguments.out, ["apache-beam", "prefect", "torch"], results)


if __name__ == "__main__":
    main()
