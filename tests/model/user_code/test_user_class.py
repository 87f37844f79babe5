"""A figure belongs to the code that made it, and a user's code takes no credential into a record."""

import os
import shutil
from pathlib import Path

import pytest

from common.errors import InputError
from flows.api import export_system, load_system
from model.api import StoryModel
from tests.helpers import QUICK, ROOT, build, folder, pending, replace_in, set_options, storycloze

SCORER = """
from model.evaluation.system import System
class Mine(System):
    def __init__(self, job, url=""):
        self.note = f"it asks {url}"
    def score(self, cases):
        import helpers.signs
        return {"s": [[helpers.signs.SIGN * len(ending) for ending in case.endings] for case in cases]}
    def truncates(self, case):
        return case.id == "test-3"
"""
NETWORK = """
from torch import nn
from sizes import WIDTH
class Net(nn.Sequential):
    def __init__(self, vocab_size):
        super().__init__(nn.Embedding(vocab_size, WIDTH), nn.Linear(WIDTH, vocab_size))
"""
MINE = ["systems.mine.scorer=mine.py:Mine"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/helpers").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    Path("mine.py").write_text(SCORER)
    Path("helpers/signs.py").write_text("from .value import SIGN")
    Path("helpers/value.py").write_text("SIGN = 1")


def scores(model):
    return StoryModel(model, trust_code=True).score(["It ran."], ["A.", "Abc."])


def test_an_export_has_the_code_that_was_evaluated(store, tmp_path, monkeypatch, in_process):
    build(store, "evaluate-mine", set=MINE)
    replace_in(Path("helpers/value.py"), "1", "-1")
    assert pending(store, "evaluate-mine", set=MINE) == {"evaluate-mine": "modules/helpers/value.py changed"}
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path)
        Path("mine.py").write_text("raise SystemExit('Another file of that name.')")
        export_system("mine", tmp_path / "first", store=store)
    build(store, "evaluate-mine", set=MINE)
    export_system("mine", tmp_path / "second", store=store)
    shutil.rmtree(tmp_path / "project")
    assert [scores(tmp_path / name) for name in ("first", "second")] == [[2, 4], [-2, -4]]

    replace_in(next((tmp_path / "first").rglob("value.py")), "1", "2")
    with pytest.raises(InputError, match=r"value\.py is damaged or was edited"):
        scores(tmp_path / "first")


def test_a_networks_modules_are_in_its_key_and_its_folder(store, tmp_path, in_process):
    Path("net.py").write_text(NETWORK)
    Path("sizes.py").write_text("WIDTH = 4")
    settings = [*QUICK, "network.architecture=net.py:Net"]
    build(store, "finetune", set=settings)
    trained = folder(store, "finetune", set=settings)
    export_system("hlstm", tmp_path / "exported", store=store, run="latest")
    Path("sizes.py").write_text("WIDTH = 8")
    assert "modules/sizes.py changed" in pending(store, "finetune", set=settings)["pretrain"]
    assert scores(trained) == scores(tmp_path / "exported")


def test_cases_that_were_cut_are_counted(store, command):
    settings = [*MINE, "report.systems=mine"]
    assert "(1 truncated)" in command("run", "--untracked", "--store", store, *set_options(*settings)).out
    assert "in test, 1 of 10 cases were too long" in (folder(store, "report", set=settings) / "report.html").read_text()


def test_a_credential_among_the_options_reaches_no_file(store, tmp_path):
    def options(password):
        return [*MINE, "report.systems=mine", f"systems.mine.options.url=https://me:{password}@host/v1?key={password}"]

    arguments = ["--store", store, *set_options(*options("hunter2"))]
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    runs = [storycloze("run", *arguments, env=environment)]
    runs.append(storycloze("export", "mine", tmp_path / "exported", *arguments))
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"prefect.db", "system.json"} <= {path.name for path in written}
    assert not [path for path in written if b"hunter2" in path.read_bytes()]
    assert "hunter2" not in "".join(run.stdout + run.stderr for run in runs)
    assert "evaluate-mine" in pending(store, set=options("another"))


SORTER = """
from storycloze import System
class Mine(System):
    def __init__(self, job, **options):
        self.sign = 1 if options in ({"sort_key": "length_v1"}, {"separator": "***"}, {"api_key": "length_v1"}) else -1
        self.note = f"it has {options}"
    def score(self, cases):
        return {"s": [[self.sign * len(ending) for ending in case.endings] for case in cases]}
"""


@pytest.mark.parametrize("option", ["sort_key=length_v1", "separator=***", "api_key=env:SORT_ORDER"])
def test_a_stored_system_has_the_options_of_its_run(store, tmp_path, in_process, monkeypatch, option):
    Path("mine.py").write_text(SORTER)
    monkeypatch.setenv("SORT_ORDER", "length_v1")
    build(store, "evaluate-mine", set=[*MINE, f"systems.mine.options.{option}"])
    export_system("mine", tmp_path / "exported", store=store)
    assert load_system("mine", store=store, trust_code=True).score(["It ran."], ["A.", "Abc."]) == [2, 4]
    assert scores(tmp_path / "exported") == [2, 4]
    if "env:" in option:
        assert not [path for path in tmp_path.rglob("*.json") if "length_v1" in path.read_text()]
        monkeypatch.delenv("SORT_ORDER")
        with pytest.raises(InputError, match="SORT_ORDER, which is not set"):
            scores(tmp_path / "exported")


def test_no_scorer_is_built_from_a_mask(store, tmp_path, in_process, monkeypatch):
    Path("mine.py").write_text(SORTER)
    build(store, "evaluate-mine", set=[*MINE, "systems.mine.options.api_key=length_v1"])
    export_system("mine", tmp_path / "exported", store=store)
    released = ROOT / "tests/fixtures/exported-149995e/sorter"
    for exported, variable in [(tmp_path / "exported", "MINE_API_KEY"), (released, "SORTER_SORT_KEY")]:
        with pytest.raises(InputError, match=f"environment variable STORYCLOZE_{variable}"):
            scores(exported)
        monkeypatch.setenv(f"STORYCLOZE_{variable}", "length_v1")
        assert scores(exported) == [2, 4]


def test_what_a_scorer_prints_stays_out_of_the_results(command):
    Path("mine.py").write_text(SORTER.replace("        return {", "        print('scoring')\n        return {"))
    printed = command("predict", ROOT / "flows/sample/cloze/test.csv", "--system=mine", f"--set={MINE[0]}")
    assert printed.out.startswith("id,choice")
    assert ("scoring" in printed.out, "scoring\n" in printed.err) == (False, True)
