"""Whatever is done to a store, in any order, nothing wanted is lost and no stale result is served."""

import shutil
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from flows.config.data_folder import SAMPLE
from flows.engine import plan as planning
from flows.engine.adopt import adopt
from flows.graph.build import declared_outputs
from flows.store.gc import GarbageCollector
from flows.store.store import Store
from tests.helpers import QUICK, build, folder, plan, request
from tests.in_process import stages_in_process, stopping_after

pytestmark = pytest.mark.slow

STORIES = Path(SAMPLE, "rocstories/stories.csv").read_text()
TEXTS = st.sampled_from([STORIES, STORIES.replace(" the ", " a "), STORIES.replace(" was ", " is ")])
STEPS = st.sampled_from([1, 2])
REAL_VERSION = planning.library_version


def options_for(stories, steps, use=None):
    return {
        "set": [*QUICK, f"finetune.steps={steps}", f"data.rocstories={stories}"],
        "use": [f"pretrain={use}"] if use else [],
    }


def snapshot(attempt):
    files = (path for path in attempt.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "work" not in path.relative_to(attempt).parts}


@cache
def fresh_weights(text, steps):
    with tempfile.TemporaryDirectory() as scratch, stages_in_process():
        Path(scratch, "stories.csv").write_text(text)
        options = options_for(f"{scratch}/stories.csv", steps)
        build(f"{scratch}/store", "finetune", **options)
        return (folder(f"{scratch}/store", "finetune", **options) / "model.safetensors").read_bytes()


class StoreMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.home = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.store, self.stories, self.release = self.home / "store", self.home / "stories.csv", 0
        self.stack.enter_context(stages_in_process())
        self.stack.enter_context(patch.object(planning, "library_version", self.version))
        self.stories.write_text(STORIES)
        # The files that must stay: by command, those of its latest finished run and of any interrupted since.
        self.latest, self.unfinished, self.for_ever = {}, {}, {}

    def teardown(self):
        self.stack.close()

    def version(self, name):
        return f"9.{self.release}" if name == "torch" else REAL_VERSION(name)

    def finished(self, steps, use=None):
        statuses = plan(self.store, "finetune", **options_for(self.stories, steps, use)).statuses()
        assert all(status.artifact for status in statuses)
        self.latest[steps, use] = {
            path: data for status in statuses for path, data in snapshot(Path(status.artifact.url)).items()
        }
        self.unfinished.pop((steps, use), None)
        return self.latest[steps, use]

    @initialize()
    def first_run(self):
        self.run(1, [], False)

    @rule(
        steps=STEPS, force=st.sampled_from([[], ["stories"], ["finetune"]]), named=st.sampled_from([False, False, True])
    )
    def run(self, steps, force, named):
        build(self.store, "finetune", force=force, name="kept" if named else None, **options_for(self.stories, steps))
        files = self.finished(steps)
        if named:
            self.for_ever |= files

    @rule(text=TEXTS)
    def edit(self, text):
        self.stories.write_text(text)

    @rule(steps=STEPS, text=TEXTS, then=st.sampled_from(["stays", "is undone", "is interrupted"]))
    def edit_during_a_run(self, steps, text, then):
        before, edits = self.stories.read_text(), [text]

        @contextmanager
        def around(job):
            editing = edits and job.function.endswith("prepare_stories")
            if editing:
                self.stories.write_text(edits.pop())
            yield
            if editing and then != "stays":
                self.stories.write_text(before)
            if editing and then == "is interrupted":
                raise KeyboardInterrupt

        with stages_in_process(around), suppress(KeyboardInterrupt):
            self.run(steps, ["stories"], False)

    @rule(steps=STEPS)
    def interrupt(self, steps):
        before = set(self.store.glob("finetune/*"))
        with stages_in_process(stopping_after("finetune")), suppress(KeyboardInterrupt):
            self.run(steps, ["finetune"], False)
        for attempt in set(self.store.glob("finetune/*")) - before:
            self.unfinished.setdefault((steps, None), []).extend(attempt.glob("resume/*"))

    @rule(data=st.data())
    def use(self, data):
        models = sorted(path.parent for path in self.store.glob("finetune/*/manifest.json"))
        # Folders' names follow from keys, which differ among machines, so a place in the list is drawn.
        model = models[data.draw(st.integers(0, 5)) % len(models)]
        build(self.store, "finetune", **options_for(self.stories, 1, model))
        self.finished(1, model)

    @rule(steps=STEPS)
    def copy_in(self, steps):
        options = options_for(self.stories, steps)
        build(self.home / "other", "finetune", **options)
        model = folder(self.home / "other", "finetune", **options)
        if not (copy := self.store / "finetune" / model.name).exists():
            self.for_ever |= snapshot(shutil.copytree(model, copy))

    @rule()
    def leave_a_note(self):
        for logs in self.store.glob("finetune/*/logs"):
            (logs / "note.txt").write_text("mine")
            self.for_ever[logs / "note.txt"] = b"mine"

    @precondition(lambda self: self.release < 2)
    @rule()
    def upgrade(self):
        self.release += 1

    @rule(steps=STEPS)
    def adopt(self, steps):
        outcomes = {}
        adopt(request(self.store, "finetune", **options_for(self.stories, steps)), outcomes.__setitem__)
        if not outcomes["finetune"].startswith(("pending", "adopted the checkpoint")):
            self.finished(steps)

    @rule()
    def gc(self):
        collector = GarbageCollector(Store(str(self.store)), declared_outputs)
        assert all(map(collector.remove, collector.find()))
        assert collector.find() == []

    @invariant()
    def nothing_wanted_is_lost(self):
        for files in (self.for_ever, *self.latest.values()):
            assert [path for path, data in files.items() if not path.exists() or path.read_bytes() != data] == []
        assert all(path.exists() for paths in self.unfinished.values() for path in paths)

    @invariant()
    def no_stale_result_is_served(self):
        for steps in (1, 2):
            if served := plan(self.store, "finetune", **options_for(self.stories, steps)).statuses()[-1].artifact:
                weights = Path(served.url, "model.safetensors").read_bytes()
                assert weights == fresh_weights(self.stories.read_text(), steps)
                assert served.manifest.libraries["torch"] == self.version("torch")


TestStore = StoreMachine.TestCase
TestStore.settings = settings(max_examples=8, stateful_step_count=14)
