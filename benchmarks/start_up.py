"""Times short commands, whose time is mostly start-up: a run on the sample, `sentences`, `predict` and a text stage.

`--data` supplies only the book for `sentences`.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.measuring import command_line, cost_of_stage, medians, record, run_python
from common.versions import ROOT
from flows.config.data_folder import SAMPLE
from flows.config.file_search import find_files

CLI = "import runpy; runpy.run_module('flows.cli', run_name='__main__')"
ONE_CASE = """story,ending1,ending2
Tom bought a kite. He took it to the beach. The wind was strong. He let out the string.,It flew high.,He ate it.
"""


def measure(checkout: Path, data: str) -> dict[str, float]:
    """Returns each command's wall time in seconds, and the cost of a text stage on the sample's books."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "case.csv").write_text(ONE_CASE)
        run = ["run", "--store", f"{scratch}/store"]
        predict = ["predict", f"{scratch}/case.csv", "--store", f"{scratch}/store"]
        commands = {
            "from_nothing": run,  # This run also creates Prefect's database, as for a new user.
            "cached": run,
            "sentences": ["sentences", min(find_files(f"{data}/books", "Check --data."))],
            "predict": predict,
            "predict_bow": [*predict, "--system", "bow"],
        }
        results = {}
        for name, arguments in commands.items():
            began = time.perf_counter()
            run_python(CLI, *arguments, checkout=checkout, PREFECT_HOME=scratch)
            results[name] = time.perf_counter() - began
        stage = cost_of_stage("segment-books", checkout, data=SAMPLE, store=f"{scratch}/text")
    return results | {"text_stage_cpu_seconds": stage.cpu, "text_stage_megabytes": stage.megabytes}


def race(data: str, other_checkout: Path | None) -> dict[str, Any]:
    ours = measure(ROOT, data)
    if not other_checkout:
        return {"storycloze": ours}
    theirs = measure(other_checkout, data)
    return {"storycloze": ours, "beside": theirs, "ratios": {name: theirs[name] / ours[name] for name in ours}}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--beside", type=Path, help="another checkout, which is timed alternately with this one")
    arguments = parser.parse_args()
    results = medians([race(arguments.data, arguments.beside) for _ in range(arguments.runs)])
    record(arguments.out, ["apache-beam", "prefect", "torch"], results)


if __name__ == "__main__":
    main()
