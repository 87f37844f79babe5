"""The fault suite: `python -m tests.faults.suite [POINTS]`.

Each trial disturbs one stage at a seeded use of the store, and must end with the bytes of an undisturbed run:
  kill    kill -9 of the whole run; the next run finishes
  worker  kill -9 of a stage's process or a Beam worker; the same run finishes
  error   one storage error; the same run finishes
  full    every write fails for lack of space from then on; the run says so, and the next one finishes
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.helpers import ROOT, TINY, artifact, build, contents

KINDS = ("kill", "worker", "error", "full")
# Several work items and several checkpoints, so that there is something to keep.
SETTINGS = [
    "segment.slice_megabytes=0.004",
    "beam.workers=1",
    "pretrain.checkpoint_steps=2",
    "finetune.checkpoint_steps=2",
]
LAUNCH = """
import sys
from common.errors import InputError, StageError
from flows.build import started
from flows.configuration.request import Request
request = Request([sys.argv[1]], store=sys.argv[2], set=sys.argv[3:])
try:
    with started(request, print, check=False) as builder:
        for stage in builder.plan.stages:
            builder.build(stage, print)
except (InputError, StageError) as error:
    sys.exit(str(error))
"""


def run(store, stage, kind="count", at=10**9, match=""):
    """The run's result, and a kind's initial for each use of the store that it could strike."""
    with tempfile.NamedTemporaryFile() as log:
        fault = {"kind": kind, "at": at, "store": str(store), "match": match, "log": log.name}
        path = os.pathsep.join(map(str, [Path(__file__).parent / "injection", ROOT]))
        environment = {**os.environ, "FAULT": json.dumps(fault), "PYTHONPATH": path}
        command = [sys.executable, "-c", LAUNCH, stage, store, *TINY, *SETTINGS]
        result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=300)
        return result, log.read().decode()


def without(reference, stage, scratch):
    store = shutil.copytree(reference, Path(scratch) / "store")
    shutil.rmtree(store / stage)
    return store


def trial(reference, stage, kind, at, match=""):
    """What the run that finished printed."""
    with tempfile.TemporaryDirectory() as scratch:
        store = without(reference, stage, scratch)
        result, uses = run(store, stage, kind, at, match)
        assert len(uses) >= at, "the fault never came about"
        assert "Traceback" not in result.stderr, result.stderr
        if kind == "kill" or (kind == "full" and result.returncode):
            assert result.returncode == -9 if kind == "kill" else "No space left" in result.stderr, result.stderr
            result, _ = run(store, stage)
        assert result.returncode == 0, result.stderr
        made, expected = (artifact(own, stage, set=SETTINGS).manifest for own in (store, reference))
        assert made["counts"] == expected["counts"]
        # The page draws measured speeds, which is why it is rebuilt here from the same upstream artifacts.
        assert made["files"] == expected["files"]
        return result.stdout


def main(points):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        reference = Path(scratch) / "reference"
        build(reference, set=SETTINGS)

        def seeded_points(stage):
            with tempfile.TemporaryDirectory() as own:
                uses = run(without(reference, stage, own), stage, "count", match=f"/{stage}/")[1]
            for kind in KINDS:
                places = range(1, uses.count(kind[0]) + 1)
                count = min(len(places), points if kind == "kill" else -(-points // 3))
                yield from ((stage, kind, at) for at in random.Random(f"{stage} {kind}").sample(places, count))

        def outcome(case):
            try:
                trial(reference, *case, match=f"/{case[0]}/")
            except AssertionError as error:
                print(f"FAILED {case}: {error}", flush=True)
                return "failed"
            return case[1]

        stages = contents(reference, set=SETTINGS)
        cases = [case for found in pool.map(lambda stage: list(seeded_points(stage)), stages) for case in found]
        outcomes = Counter(pool.map(outcome, cases))
    print(dict(outcomes), f"\n{len(cases) - outcomes['failed']} passed, {outcomes['failed']} failed")
    return bool(outcomes["failed"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 6))
