"""The fault suite: `python -m tests.faults.suite [POINTS]`.

Each trial disturbs one stage at a seeded use of the store, and must end with the bytes of an undisturbed run:
  kill    kill -9 of the whole run; the next run finishes
  worker  kill -9 of a stage's process or a Beam worker; the same run finishes
  error   one storage error; the same run finishes
  full    every write fails for lack of space from then on; the run says so, and the next one finishes
`gc` and `adopt` are disturbed likewise. Nothing wanted may be lost meanwhile, and the same command must then finish.
"""

import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.disturbing import disturbed, seeded_points
from tests.faults.upkeep import SUBJECTS, Upkeep
from tests.helpers import TINY, artifact, build, contents, without_time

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
from flows.engine.runner import start_run
from flows.config.request import Request
request = Request(stages=[sys.argv[1]], store=sys.argv[2], set=sys.argv[3:])
try:
    with start_run(request, print, preflight=False) as runner:
        for stage in runner.plan.stages:
            runner.build(stage, print)
except (InputError, StageError) as error:
    sys.exit(str(error))
"""


def run(store, stage, *fault, **options):
    return disturbed(["-c", LAUNCH, stage, store, *TINY, *SETTINGS], store, *fault, **options)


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
        made, expected = (artifact(built, stage, set=SETTINGS).manifest for built in (store, reference))
        assert without_time(made.counts) == without_time(expected.counts)
        # The page draws measured speeds, which is why it is rebuilt here from the same upstream artifacts.
        assert made.files == expected.files
        return result.stdout


def main(kills):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        reference = Path(scratch) / "reference"
        build(reference, set=SETTINGS)
        upkeep = {subject: Upkeep(subject, scratch) for subject in SUBJECTS}

        def points_in(subject):
            if subject in upkeep:
                return list(seeded_points(subject, upkeep[subject].uses, 2 * kills))
            with tempfile.TemporaryDirectory() as folder:
                uses = run(without(reference, subject, folder), subject, "count", match=f"/{subject}/")[1]
            return list(seeded_points(subject, uses, kills))

        def outcome(case):
            subject, kind, at = case
            try:
                if subject in upkeep:
                    upkeep[subject].trial(kind, at)
                else:
                    trial(reference, subject, kind, at, match=f"/{subject}/")
            except AssertionError as error:
                print(f"FAILED {case}: {error}", flush=True)
                return "failed"
            return f"{subject.split()[0] if subject in upkeep else 'stage'}, {kind}"

        subjects = [*upkeep, *contents(reference, set=SETTINGS)]
        cases = [case for found in pool.map(points_in, subjects) for case in found]
        outcomes = Counter(pool.map(outcome, cases))
    print(dict(outcomes), f"\n{len(cases) - outcomes['failed']} passed, {outcomes['failed']} failed")
    return bool(outcomes["failed"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 6))
