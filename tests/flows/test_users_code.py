"""A figure belongs to the code that made it, and a user's code takes no credential into a record."""

import os
import shutil
from pathlib import Path

import pytest

from common.errors import InputError
from flows.api import export_system
from model.api import StoryModel
from tests.helpers import QUICK, build, folder, pending, replace_in, set_options, storycloze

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

    replace_in(tmp_path / "first/modules/helpers/value.py", "1", "2")
    with pytest.raises(InputError, match=r"value\.py is damaged or was edited"):
        scores(tmp_path / "first")


READER = """
import sys
from pathlib import Path
from model.evaluation.system import System
sys.path.insert(0, str(Path(__file__).parent / "helpers"))
from value import SIGN
class Mine(System):
    def __init__(self, job, factor, log, key_file):
        self.scale = SIGN * int(Path(factor).read_text()) * int(Path(__file__).with_name("scale.txt").read_text())
        with open(log, "a") as file:
            file.write("loaded")
    def score(self, cases):
        return {"s": [[self.scale * len(ending) for ending in case.endings] for case in cases]}
"""


def test_a_scorers_data_files_are_followed_and_exported(store, tmp_path, in_process):
    settings = [*MINE, "systems.mine.options={factor = 'two.txt', log = 'log.txt', key_file = 'log.key'}"]
    for name, text in {"mine.py": READER, "two.txt": "2", "scale.txt": "1", "log.txt": "", "log.key": "x"}.items():
        Path(name).write_text(text)
    assert [build(store, "evaluate-mine", set=settings) for _ in range(2)] == [["evaluate-mine"], []]
    for name, text in {"scale.txt": "5", "helpers/value.py": "SIGN = -1", "two.txt": "3"}.items():
        Path(name).write_text(text)
        if name == "two.txt":
            with pytest.raises(InputError, match=r"The file of options\.factor is not the one"):
                export_system("mine", tmp_path / "exported", store=store)
        assert build(store, "evaluate-mine", set=settings) == ["evaluate-mine"]
    export_system("mine", tmp_path / "exported", store=store)
    for name in ("two.txt", "scale.txt", "helpers/value.py"):
        Path(name).unlink()
    assert scores(tmp_path / "exported") == [-30, -60]
    assert not list((tmp_path / "exported").rglob("log.*"))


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
    assert "10 (1 truncated)" in command("run", "--untracked", "--store", store, *set_options(*settings)).out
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
