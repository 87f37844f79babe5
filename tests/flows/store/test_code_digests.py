"""The modules that are left out of the cache keys cannot change an output."""

import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from threading import Event

from flows.store.code_digests import UNKEYED_MODULES
from flows.store.syntax import PACKAGES
from tests.helpers import build, contents, plan


def do_nothing(*_, **__):
    return None


def unchanged(stored, *_):
    return stored


# For each module, replacements that turn its work off or do it in another way.
STAND_INS = {
    "common.errors": {"check_version": do_nothing, "is_retryable": lambda error: False},
    "common.events": {"emit": do_nothing, "note": do_nothing, "Progress.advance": do_nothing},
    "common.migrations": {"upgrade_manifest": unchanged, "upgrade_system": unchanged, "upgrade_settings": unchanged},
    "common.nvidia": {"driver_cuda_version": do_nothing},
    "common.parallel": {"available_cores": lambda: 3, "thread_map": lambda work, items, *_, **__: map(work, items)},
    "common.settings": {"Setting.unmet_requirement": do_nothing},
    "common.stopping": {"deferred_stop": lambda: nullcontext(Event())},
    "model.diagnostics": {"explain_out_of_memory": lambda *_, **__: nullcontext()},
    "model.training.background": {"BackgroundWriter.submit": lambda self, write: write()},
    "model.training.distributed": {
        "require_shared_folder": do_nothing,
        "require_same_step": do_nothing,
        "retry_if_rank_lost": nullcontext,
    },
    "model.training.monitor": {"Monitor.record": do_nothing, "Monitor.advance": do_nothing, "Monitor.save": do_nothing},
    "model.training.validation": {"ValidationSet.measure": lambda self, network: {}},
    "pipelines.beam.runners": {"version_check_for": lambda job: do_nothing},
}
# These only look up libraries, versions and classes. What they return is itself in the key.
LOOKUPS = {"common.extras", "common.versions", "model.evaluation.registry"}


def replace_everywhere(monkeypatch, module_name, name, stand_in):
    """Replaces a method, or a function together with every `from ... import` of it."""
    if "." in name:
        monkeypatch.setattr(f"{module_name}.{name}", stand_in)
        return
    original = getattr(import_module(module_name), name)
    for loaded_name, module in list(sys.modules.items()):
        if loaded_name.partition(".")[0] in PACKAGES and vars(module).get(name) is original:
            monkeypatch.setattr(module, name, stand_in)


def test_every_unkeyed_module_exists_and_is_covered_here():
    assert [name for name in UNKEYED_MODULES if not find_spec(name)] == []
    assert STAND_INS.keys() | LOOKUPS == UNKEYED_MODULES


def test_every_output_is_the_same_with_the_unkeyed_modules_replaced(built, tmp_path, in_process, monkeypatch):
    expected = contents(built, "evaluate", "evaluate-bow")
    planned = plan(tmp_path, "evaluate", "evaluate-bow")
    # A module that was first imported during the test would keep its stand-ins afterwards.
    for stage in planned.stages:
        for file in planned.recipe(stage, {}).code:
            import_module(file.removesuffix(".py").replace("/", "."))
    for module_name in UNKEYED_MODULES:
        import_module(module_name)
    for module_name, stand_ins in STAND_INS.items():
        for name, stand_in in stand_ins.items():
            replace_everywhere(monkeypatch, module_name, name, stand_in)

    assert build(tmp_path, "evaluate", "evaluate-bow") == list(expected)
    assert contents(tmp_path, "evaluate", "evaluate-bow") == expected


def test_what_the_lookup_modules_return_is_in_the_key(tmp_path, monkeypatch):
    def key():
        planned = plan(tmp_path, "evaluate-first")
        return planned.recipe(planned.graph["evaluate-first"], {}).key

    keys = [key()]
    scorers = import_module("model.evaluation.registry").SCORERS
    monkeypatch.setitem(scorers, "first", scorers["word-similarity"])
    keys.append(key())
    replace_everywhere(monkeypatch, "common.versions", "library_version", lambda name: "99.0")
    keys.append(key())
    assert len(set(keys)) == len(keys)
