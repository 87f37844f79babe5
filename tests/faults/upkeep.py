"""Faults in `adopt` and `gc`, on the stores that the first release wrote."""

import shutil
import tempfile
from pathlib import Path

from flows.store.store import Store
from tests.faults.disturbing import disturbed
from tests.helpers import HALF_TRAINED, ROOT, TINY_OPTIONS, set_options

ADOPT = ["adopt", "evaluate", *TINY_OPTIONS]
# The store that each starts from, the commands that have run on it since, and the command that is disturbed.
SUBJECTS = {
    "adopt": ("store-v1", [], ADOPT),
    "adopt a checkpoint": ("store-v1-half-trained", [], ["adopt", "pretrain", *set_options(*HALF_TRAINED)]),
    "gc": ("store-v1", [ADOPT], ["gc", "--yes", "--keep=1"]),
    "gc a checkpoint": (
        "store-v1-half-trained",
        [["adopt", "pretrain", *set_options(*HALF_TRAINED)]],
        ["gc", "--yes", "--forget=293a5c", "--forget=72e66c"],
    ),
}


def command(store, arguments, *fault):
    return disturbed(["-m", "flows.cli", *arguments, "--store", store], store, *fault)


def held(store):
    """Every stage's files, less those that say when and by which run they were made."""
    varying = ("runs", "removed", "claims", "manifest.json", "adopted.json", "digests.json")
    paths = (path for path in store.rglob("*") if path.is_file() and set(varying).isdisjoint(path.parts))
    return {path.relative_to(store): path.read_bytes() for path in paths if path.suffix != ".partial"}


class Upkeep:
    def __init__(self, subject, scratch):
        fixture, earlier, self.arguments = SUBJECTS[subject]
        self.start = shutil.copytree(ROOT / "tests/fixtures" / fixture, Path(scratch, subject, "start"))
        for arguments in earlier:
            assert command(self.start, arguments)[0].returncode == 0
        self.end = shutil.copytree(self.start, Path(scratch, subject, "end"))
        result, self.uses = command(self.end, self.arguments)
        assert result.returncode == 0, result.stderr
        assert held(self.end) != held(self.start)

    def trial(self, kind, at):
        with tempfile.TemporaryDirectory() as scratch:
            store = shutil.copytree(self.start, Path(scratch, "store"))
            result, uses = command(store, self.arguments, kind, at)
            assert len(uses) >= at, "the fault never came about"
            assert "Traceback" not in result.stderr, result.stderr
            wanted = held(self.start).items() & held(self.end).items()
            assert wanted <= held(store).items(), "something wanted was lost"
            if result.returncode:
                assert kind != "error" or self.arguments[0] == "gc", result.stderr
                result, _ = command(store, self.arguments)
            assert result.returncode == 0, result.stderr
            assert held(store) == held(self.end)
            assert whole(store) == whole(self.end)


def whole(folder):
    store = Store(str(folder))
    artifacts = (artifact for stage in store.stages() for artifact in store.history(stage))
    return {artifact.url.removeprefix(store.url): store.integrity_error(artifact) for artifact in artifacts}
