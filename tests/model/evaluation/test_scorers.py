"""A user's scorer: its faults, and an evaluation that is cut short."""

import json

import pytest

from common.errors import InputError
from model.api import StoryModel
from model.evaluation import evaluator
from model.evaluation.scorers import Scorer
from tests.helpers import build, contents, folder

pytestmark = pytest.mark.usefixtures("in_process")
HEAD = "from model.evaluation.system import Learner, System\nclass Mine(System):\n"
AS_LEARNER = "    pass\nclass Mine(Learner):\n"
SCORE = "    def score(self, cases): return {}\n"
SOUND = SCORE.format("{'s': [[len(ending) for ending in case.endings] for case in cases]}")


@pytest.fixture
def mine(tmp_path):
    def mine(body, *settings):
        (tmp_path / "mine.py").write_text(HEAD + body)
        return {"set": [f"systems.mine.scorer={tmp_path}/mine.py:Mine", *settings]}

    return mine


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            SCORE.format("{'s': [[0, float('nan' if c.id == 'test-3' else 1)] for c in cases]}"),
            "system mine .* NaN for the case test-3",
        ),
        (SCORE.format("{'s': [[0, 1]]}"), "did not score each of 10 cases"),
        (SCORE.format("{'s': [[0, 1, 2]] * len(cases)}"), r"gave \[0, 1, 2\] for the case"),
        (SCORE.format("{'s': [[None, 1]] * len(cases)}"), r"gave \[None, 1\]"),
        (SCORE.format("{'s': [1] * len(cases)}"), "gave 1 for"),
        (SCORE.format("[[0, 1]] * len(cases)"), r"returned \[\[0, 1\]"),
        (SCORE.format("{cases[0].id: [[0, 1]] * len(cases)}"), "the rules must not change"),
        (SCORE.format("1 / 0"), r"mine\.py, line 3\. ZeroDivisionError"),
        (SCORE.format("exit(3)"), r"mine\.py, line 3\. SystemExit"),
        (SOUND + "open('absent.txt')", r"mine\.py, line 4\. FileNotFoundError"),
        (SOUND + "import absent", r"mine\.py, line 4\. ModuleNotFoundError"),
        (SOUND + "    def __init__(self): pass", r"mine\.py\. TypeError"),
        (SOUND + "    def details(self, cases): return {'a': object()}", r"mine\.py\. TypeError.*serializable"),
        ("    pass", "has no method `score`"),
        (SOUND + "del Mine", "no such class"),
    ],
)
def test_a_fault_is_named_with_its_place_and_gets_no_accuracy(tmp_path, mine, body, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, "evaluate-mine", **mine(body))
    assert not list(tmp_path.glob("evaluate-mine/*/metrics.json"))


def test_a_supervised_system_with_no_fit_is_refused_before_any_stage(tmp_path, mine):
    with pytest.raises(InputError, match="has no method `fit`"):
        build(tmp_path, "evaluate-mine", **mine(AS_LEARNER + SOUND, "systems.mine.supervised=true"))
    assert not list(tmp_path.glob("cloze/*"))


def test_an_impossible_ending_may_score_minus_infinity(store, mine):
    options = mine(SCORE.format("{'s': [[0, float('-inf')]] * len(cases)}"), "report.systems=mine")
    build(store, **options)
    assert json.loads((folder(store, "report", **options) / "metrics.json").read_text())[0]["n"] == 10


@pytest.mark.parametrize("supervised", ["false", "true"])
@pytest.mark.slow
def test_an_interrupted_evaluation_scores_no_case_again(tmp_path, mine, monkeypatch, supervised):
    monkeypatch.setattr(evaluator, "CHUNK_CASES", 2)
    calls, stop = tmp_path / "calls", tmp_path / "stop"
    body = f"""{AS_LEARNER}
    learned = {{"bias": 0}}
    def fit(self, cases, answers): self.learned = {{"bias": sum(answers)}}
    def score(self, cases):
        import os
        if os.path.exists('{stop}') and os.path.getsize('{calls}') == 7: raise KeyboardInterrupt
        with open('{calls}', 'a') as file: file.write('.')
        return {{'s': [[len(ending) + self.learned['bias'] for ending in case.endings] for case in cases]}}
"""
    options = mine(body, f"systems.mine.supervised={supervised}")
    build(tmp_path / "calm", "evaluate-mine", **options)
    undisturbed = calls.read_text()
    calls.write_text("")
    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path / "stopped", "evaluate-mine", **options)
    stop.unlink()
    build(tmp_path / "stopped", "evaluate-mine", **options)
    assert calls.read_text() == undisturbed
    assert contents(tmp_path / "stopped", "evaluate-mine", **options) == contents(
        tmp_path / "calm", "evaluate-mine", **options
    )


@pytest.mark.parametrize(
    "scores", ["[[0, 1]] * len(cases)", "[[len(first), len(second)] for first, second in (c.endings for c in cases)]"]
)
def test_one_that_knows_only_two_endings_is_refused_on_more_and_told_the_fix(store, mine, tmp_path, scores):
    (tmp_path / "three.csv").write_text("id,sentence1,ending1,ending2,ending3,answer\nt1,It ran.,A.,B.,C.,3")
    body, three = SCORE.format(f"{{'s': {scores}}}"), f"sets.three.path={tmp_path}/three.csv"
    with pytest.raises(InputError, match=r"The case t1 has 3 endings\. If this system supports only two.*mine\.sets"):
        build(store, "evaluate-mine", **mine(body, three))
    options = mine(body, three, "systems.mine.sets=validation,test", "report.systems=mine,first")
    build(store, **options)
    assert "<code>mine</code> did not score" in (folder(store, "report", **options) / "report.html").read_text()


LEARNER = """
    pass
import numpy as np
class Mine(Learner):
    def __init__(self, job, scale=1): self.scale = scale
    def fit(self, cases, answers): self.learned = {"mean": np.array([len(cases)])}
    def fit_text(self, passages): self.learned = {"mean": [len(list(passages))]}
    def score(self, cases): return {"s": [[self.scale * self.learned["mean"][0]] * len(c.endings) for c in cases]}
"""


@pytest.mark.parametrize(("fitted_on", "seen"), [("validation", 10), ("stories", 31)])
def test_a_learners_folder_holds_its_options_and_what_it_learned(store, mine, tmp_path, fitted_on, seen):
    options = mine(LEARNER, f"systems.mine.fitted_on={fitted_on}", "systems.mine.options.scale=2")
    assert build(store, "evaluate-mine", only=True, **options) == ["fit-mine", "evaluate-mine"]
    metrics = json.loads((folder(store, "evaluate-mine", **options) / "metrics.json").read_text())
    assert metrics[0]["supervised"] == (fitted_on == "validation")
    model = folder(store, "fit-mine", **options)
    (tmp_path / "mine.py").unlink()
    with pytest.raises(InputError, match="trust"):
        StoryModel(model)
    assert StoryModel(model, trust_code=True).score(["It ran."], ["A.", "B."]) == [2 * seen] * 2


@pytest.mark.parametrize(
    ("body", "setting", "message"),
    [
        (LEARNER, "options.scal=2", "options do not fit.*'scal'"),
        (LEARNER, "libraries=absent-package", "pip install absent-package"),
        (LEARNER.replace("np.array([len(cases)])", "(1, 2)"), "about=x", r"learned\['mean'\]` cannot be stored"),
        (SOUND + "    def fit(self, cases, answers): pass", "about=x", "make it a subclass of Learner"),
        (SOUND, "fitted_on=pairs", "make it a subclass of Learner"),
    ],
)
def test_a_learners_faults(store, mine, body, setting, message):
    with pytest.raises(InputError, match=message):
        build(store, "evaluate-mine", **mine(body, "systems.mine.fitted_on=validation", f"systems.mine.{setting}"))


def test_adding_a_set_scores_that_set_alone(store, tmp_path, in_process, monkeypatch):
    (tmp_path / "mine.json").write_text('{"id": "new", "story": "It ran.", "endings": ["Yes.", "No."]}')
    options, scored, score = {"set": [f"sets.mine.path={tmp_path}/mine.json"]}, set(), Scorer.score

    def spy(self, cases):
        scored.update(case.id for case in cases)
        return score(self, cases)

    monkeypatch.setattr(Scorer, "score", spy)
    build(store, "evaluate", **options)
    assert scored == {"new"}
    reused = contents(store, "evaluate", **options)
    build(store, "evaluate", force=["evaluate"], **options)
    assert len(scored) > 1
    assert contents(store, "evaluate", **options) == reused
