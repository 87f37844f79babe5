"""Times `storycloze audit` on the test set and on larger ones, and counts its false alarms on shuffled answers.

A case is a story with its candidate endings. A false alarm is an audit that reports a shortcut (a way to guess the
answers) although the answers are random.
"""

import json
import random
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import build, command_line, cost_of_children, medians, record, run_python
from common.cases import Case
from common.tables import read_set
from flows.audit.command import cross_validate
from flows.audit.shortcuts import Shortcuts
from flows.config.request import Request
from pipelines.stories.stage import read_stories

COMMAND = "from flows.cli.main import main; main()"


def write_synthetic_set(path: Path, stories: list[list[str]], size: int) -> None:
    """Writes cases of real sentences in new orders. A third of the wrong endings start with a giveaway word."""
    rng = random.Random(0)

    def spliced_ending() -> list[str]:
        start, end = (rng.choice(stories)[-1].split() for _ in range(2))
        return start[: len(start) // 2] + end[len(end) // 2 :]

    with path.open("w") as file:
        for number in range(size):
            endings = [spliced_ending(), spliced_ending()]
            answer = rng.randrange(2)
            if number % 3 == 0:
                endings[1 - answer][0] = "Never"
            story = [rng.choice(stories)[position] for position in range(4)]
            print(json.dumps({"story": story, "endings": list(map(" ".join, endings)), "label": answer}), file=file)


def cost(cases: str, runs: int, keep: Path | None = None) -> dict[str, float]:
    costs = []
    for run in range(runs):
        options = ["--keep", f"{keep}-{run}"] if keep else []
        costs.append(cost_of_children(partial(run_python, COMMAND, "audit", cases, *options))._asdict())
    return medians(costs)


def false_alarms(cases: list[Case], shuffles: int) -> int:
    """Counts how many audits report a shortcut when the answers are random."""
    rng = random.Random(0)
    alarms = 0
    for _ in range(shuffles):
        answers = [rng.randint(1, len(case.endings)) for case in cases]
        alarms += bool(cross_validate(Shortcuts(cases, answers, []), cases, answers).found)
    return alarms


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--cases", type=int, default=100_000, help="number of cases in the largest set")
    parser.add_argument("--shuffles", type=int, default=100, help="number of audits with random answers")
    arguments = parser.parse_args()
    stories = [story for path in Path(arguments.data, "rocstories").iterdir() for story in read_stories(str(path))]
    with tempfile.TemporaryDirectory() as folder:
        cloze = build(Request(stages=["cloze"], data=arguments.data, store=f"{folder}/store"))["cloze"]
        costs = {"test set": cost(f"{cloze}/test.parquet", arguments.runs)}
        for size in (arguments.cases // 10, arguments.cases):
            path = Path(folder, f"{size}.jsonl")
            write_synthetic_set(path, stories, size)
            costs[f"{size} cases"] = cost(str(path), arguments.runs)
        costs[f"{size} cases, with --keep"] = cost(str(path), arguments.runs, Path(folder, "kept"))
        alarms = false_alarms(read_set(cloze, "validation"), arguments.shuffles)
    results = {"costs": costs, "shuffles": arguments.shuffles, "false_alarms": alarms}
    record(arguments.out, ["scikit-learn", "scipy"], results)


if __name__ == "__main__":
    main()
