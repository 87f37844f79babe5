"""The files that a user's code reads are followed by the cache, and copied with the code."""

import shutil
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from common import files
from common.errors import InputError
from common.job import Job
from flows.api import export_system, load_system
from model.api import StoryModel
from model.training.heldout import BestWeights
from model.user_code.reads import recording
from model.user_code.user_class import UserClass
from tests.helpers import QUICK, build, folder, pending
from tests.in_process import stages_in_process, stopping_after

pytestmark = pytest.mark.usefixtures("in_process")
SCORER = """
import importlib, json, sqlite3, sys
from pathlib import Path
import numpy, pyarrow.parquet
from storycloze import Learner
HERE = Path(__file__).resolve().parent
class Mine(Learner):
    '''1'''
    learned = {{}}
    def __init__(self, job, **options):
        self.options = options
    def fit_text(self, passages):
        pass
    def score(self, cases):
        {setup}
        return {{"s": [[int({factor}) * len(ending) for ending in case.endings] for case in cases]}}
"""
MINE = ["systems.mine.scorer=scorers/mine.py:Mine"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/scorers").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_scorer(factor, setup="pass"):
    write("scorers/mine.py", SCORER.format(factor=factor, setup=setup))


def factor_of(model):
    model = model if isinstance(model, StoryModel) else StoryModel(model, trust_code=True)
    return model.score(["It ran."], ["A"])[0]


def leave_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")


@pytest.mark.parametrize(
    ("name", "content", "factor", "setup"),
    [
        ("scorers/token_weights.json", "{}", "json.loads((HERE / 'token_weights.json').read_text())", "pass"),
        ("scorers/data/sign.json", "{}", "(HERE / 'data' / 'sign.json').read_text()", "pass"),
        ("tables/sign.txt", "{}", "numpy.loadtxt(HERE.parent / 'tables' / f'{\"sign\"}.txt')", "pass"),
        ("sign.txt", "{}", "open('sign' + '.txt').read()", "pass"),
        ("scorers/lexicon/sign.txt", "{}", "helper.sign()", "import helper"),
        ("lib/value.py", "SIGN = {}", "value.SIGN", "sys.path.append(str(HERE.parent / 'l' 'ib')); import value"),
    ],
)
def test_a_file_that_is_read_is_followed_and_exported(store, tmp_path, monkeypatch, name, content, factor, setup):
    write_scorer(factor, setup)
    write("scorers/helper.py", "def sign(): return open(__file__.replace('helper.py', 'lexicon/sign.txt')).read()")
    write(name, content.format(2))
    assert "evaluate-mine" in build(store, "evaluate-mine", set=MINE)
    assert pending(store, "evaluate-mine", set=MINE) == {}

    write(name, content.format(-3))
    assert pending(store, "evaluate-mine", set=MINE)["evaluate-mine"].endswith(f"{Path(name).name} changed")
    export_system("mine", tmp_path / "first", store=store)
    assert factor_of(load_system("mine", store=store, trust_code=True)) == 2
    assert build(store, "evaluate-mine", set=MINE) == ["evaluate-mine"]
    export_system("mine", tmp_path / "second", store=store)
    write(name, content.format(2))
    assert pending(store, "evaluate-mine", set=MINE) == {}

    leave_project(tmp_path, monkeypatch)
    first, second = StoryModel("first", trust_code=True), StoryModel("second", trust_code=True)
    assert [factor_of(first), factor_of(second), factor_of(first)] == [2, -3, 2]


def test_a_docstring_counts(store):
    write_scorer("self.__doc__")
    build(store, "evaluate-mine", set=MINE)
    write("scorers/mine.py", Path("scorers/mine.py").read_text().replace("'''1'''", "'''2'''"))
    assert pending(store, "evaluate-mine", set=MINE) == {"evaluate-mine": "mine.py changed"}


def test_a_file_that_appears_counts(store):
    write_scorer(
        "len(list((HERE / 'prompts').glob('*.txt')))", "\n        try: open('extra.txt')\n        except OSError: 0"
    )
    write("scorers/prompts/a.txt", "")
    for name in ("", "scorers/prompts/b.txt", "extra.txt"):
        if name:
            write(name, "")
        assert "evaluate-mine" in build(store, "evaluate-mine", set=MINE)
        assert pending(store, "evaluate-mine", set=MINE) == {}


def test_native_reads_are_declared_or_named_by_an_option(store, tmp_path, monkeypatch):
    def write_table(name, value):
        pq.write_table(pa.table({"value": [value]}), name)

    read = "pyarrow.parquet.read_table({})['value'][0].as_py()"
    query = "sqlite3.connect('third.db').execute('select * from t').fetchone()[0]"
    write_scorer(" * ".join([read.format("HERE / 'first.parquet'"), read.format("self.options['second']"), query]))
    settings = [*MINE, "systems.mine.files=scorers/*.parquet", f"systems.mine.options.second={Path.cwd()}/second.pq"]
    write_table("scorers/first.parquet", 1)
    write_table("second.pq", 1)
    database = sqlite3.connect("third.db", isolation_level=None)
    database.execute("create table t as select 1 as value")
    build(store, "evaluate-mine", set=settings)
    for edit in (
        lambda: write_table("scorers/first.parquet", 2),
        lambda: write_table("second.pq", 3),
        lambda: database.execute("update t set value = 5"),
    ):
        edit()
        assert build(store, "evaluate-mine", set=settings) == ["evaluate-mine"]
    export_system("mine", tmp_path / "exported", store=store)
    leave_project(tmp_path, monkeypatch)
    assert factor_of("exported") == 30
    assert not [path for path in Path("exported").glob("*.json") if str(tmp_path) in path.read_text()]


def test_outputs_are_no_inputs_and_credentials_are_not_copied(store, tmp_path):
    setup = "open('log.txt', 'a').write('.'); Path('memo').write_text(Path('memo').read_text() + '.')"
    write_scorer("len(open('api_key.txt').read() + open('.env').read() + open(self.options['key_file']).read())", setup)
    for name in ("api_key.txt", ".env", "k.txt", "memo"):
        write(name, "hunter2")
    settings = [*MINE, "systems.mine.options.key_file=k.txt"]
    build(store, "evaluate-mine", set=settings)
    write("log.txt", "")
    write("memo", "")
    assert pending(store, "evaluate-mine", set=settings) == {}
    export_system("mine", tmp_path / "exported", store=store)
    written = [path for top in (store, tmp_path / "exported") for path in top.rglob("*") if path.is_file()]
    assert not [path for path in written if b"hunter2" in path.read_bytes()]


def test_an_interrupted_stage_does_not_resume_with_another_file(store):
    write_scorer("open('sign.txt').read()")
    write("sign.txt", "2")
    with stages_in_process(stopping_after("evaluate")), pytest.raises(KeyboardInterrupt):
        build(store, "evaluate-mine", set=MINE)
    write("sign.txt", "-3")
    build(store, "evaluate-mine", set=MINE)
    predictions = pq.read_table(folder(store, "evaluate-mine", set=MINE) / "predictions.parquet")
    assert max(max(scores) for scores in predictions["scores"].to_pylist()) < 0


def test_a_large_file_stays_out_of_the_store_and_is_checked(store, tmp_path, monkeypatch):
    monkeypatch.setattr("model.user_code.project.MAX_STORED_BYTES", 0)
    write_scorer("open('sign.txt').read()")
    write("sign.txt", "2")
    build(store, "evaluate-mine", set=MINE)
    export_system("mine", tmp_path / "exported", store=store)
    assert not list(store.rglob("sign.txt"))
    write("sign.txt", "3")
    assert factor_of(tmp_path / "exported") == 2
    with pytest.raises(InputError, match=r"sign\.txt is missing or has changed since this system was built"):
        load_system("mine", store=store, trust_code=True)


def test_an_absolute_path_in_stored_code_must_lead_to_the_same_content(store):
    write_scorer(f"open('{Path.cwd()}/sign.txt').read()")
    write("sign.txt", "2")
    build(store, "evaluate-mine", set=MINE)
    write("sign.txt", "3")
    with pytest.raises(InputError, match=r"sign\.txt has changed"):
        factor_of(load_system("mine", store=store, trust_code=True))


@pytest.mark.parametrize("fitted_on", ["", "stories"])
def test_a_scorer_that_has_not_scored_yet_gets_its_files_too(store, tmp_path, monkeypatch, fitted_on):
    write_scorer("open('sign.txt').read()")
    write("sign.txt", "2")
    if fitted_on:
        build(store, "fit-mine", set=[*MINE, "systems.mine.fitted_on=stories"])
        (model,) = store.glob("fit-mine/*")
    else:
        export_system("mine", model := tmp_path / "exported", store=store, set=MINE)
    leave_project(tmp_path, monkeypatch)
    assert factor_of(model) == 2


NETWORK = """
from pathlib import Path
from torch import nn
class Net(nn.Sequential):
    def __init__(self, vocab_size):
        super().__init__(nn.Embedding(vocab_size, 4), nn.Linear(4, vocab_size))
        self.scale = float(Path(__file__).with_name("scale" + ".txt").read_text())
    def forward(self, tokens):
        return self.scale * super().forward(tokens)
"""


def test_a_networks_file_is_followed_and_exported(store, tmp_path, monkeypatch):
    write("net.py", NETWORK)
    write("scale.txt", "2")
    settings = [*QUICK, "network.architecture=net.py:Net"]
    build(store, "evaluate", set=settings)
    before = load_system("hlstm", store=store, trust_code=True).score(["It ran."], ["It fell."], "sum")
    write("scale.txt", "3")
    assert pending(store, "evaluate", set=settings)["pretrain"] == "scale.txt changed"
    export_system("hlstm", tmp_path / "exported", store=store)
    leave_project(tmp_path, monkeypatch)
    assert StoryModel("exported", trust_code=True).score(["It ran."], ["It fell."], "sum") == before


def test_what_training_copies_in_the_background_is_not_taken_for_the_networks_data(tmp_path, monkeypatch):
    write("net.py", NETWORK)
    user_files, recorded = {"net.py": str(Path("net.py").absolute())}, []
    with recording(Job("", user_files=user_files)) as recorder:
        code, uploads = UserClass("net.py:Net", user_files), []
        save = lambda snapshot: write(f"{snapshot}/model.safetensors", "weights")  # noqa: E731
        BestWeights(str(tmp_path / "best"), save, SimpleNamespace(submit=uploads.append)).update(1, 10.0)
        # The upload ends with this call.
        monkeypatch.setattr(files, "write_json", lambda url, value: recorded.append(recorder.reads()))
        with code.running():
            uploads[0]()
    assert recorded == [[]]
