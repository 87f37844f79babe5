"""No accuracy on training data passes as a result."""

import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from common.cases import Case
from common.errors import InputError
from common.tables import read_set
from flows.config.data_folder import SAMPLE
from model.evaluation.cross_validation import FittedCases
from model.evaluation.evaluator import swap_contexts
from pipelines.settings import SetSettings
from pipelines.stories.cases import cases_of, cloze_table
from tests.helpers import REAL, build, folder, needs_real_data, set_options

VALIDATION = f"{SAMPLE}/cloze/validation.csv"
COUNTED = "6 in the training text"


def write_cases(path, cases):
    rows = [
        {"id": str(n), "context": story, "endings": endings, "label": "A"} for n, (story, endings) in enumerate(cases)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture
def seen(tmp_path):
    """Six training stories and two new ones, as cases."""
    stories = [row[-5:] for row in csv.reader(Path(SAMPLE, "rocstories/stories.csv").read_text().splitlines()[1:7])]
    stories += [[f"{name} found a zither.", f"{name} tuned it."] for name in ("Ida", "Ugo")]
    return write_cases(tmp_path / "seen.jsonl", [(story[:-1], [story[-1], "The moon sank."]) for story in stories])


def test_an_evaluation_and_its_card_count_the_cases_in_the_training_text(store, seen, command, tmp_path):
    options = ["--store", store, "--data=builtin:sample", *set_options(f"sets.seen.path={seen}")]
    printed = command("run", "cloze", "evaluate", "--only", "--untracked", *options).out
    assert all((COUNTED in line and "on 2 clean" in line) == (" seen " in line) for line in printed.splitlines())
    assert COUNTED in printed
    command("export", "hlstm", tmp_path / "exported", "--store", store)
    assert COUNTED in (tmp_path / "exported/README.md").read_text()
    assert COUNTED in command("diff", "latest", "latest", "--store", store).out
    predictions = command("path", "evaluate", "--store", store).out.strip() + "/predictions.parquet"
    assert COUNTED in command("compare", seen, predictions).out
    assert "not checked for overlap" in command("compare", seen, tmp_path / "exported").err


def test_compare_searches_the_training_text_of_a_stored_model(built, seen, command):
    for entry in ("hlstm", folder(built, "finetune")):
        (system,) = json.loads(command("compare", seen, entry, "--store", built, "--json").out)["systems"]
        assert (system["overlapping"], system["clean_n"]) == (6, 2)
    assert "Searching" not in command("compare", "test", "hlstm", "--store", built).err


def test_text_from_elsewhere_is_searched_for_held_out_sets_too(built, seen, tmp_path, in_process):
    options = {"set": [f"data.test={seen}"], "use": [f"{s}={folder(built, s)}" for s in ("pretrain", "stories")]}
    build(tmp_path / "store", "evaluate", **options)
    metrics = json.loads((folder(tmp_path / "store", "evaluate", **options) / "metrics.json").read_text())
    assert {(metric["split"], metric.get("overlapping")) for metric in metrics} == {("test", 6)}


def test_predict_gives_fitted_cases_their_cross_validated_scores(built, command):
    evaluated = pq.read_table(
        folder(built, "evaluate-bow") / "predictions.parquet", filters=[("split", "=", "validation")]
    )
    printed = command("predict", VALIDATION, "--system=bow", "--store", built)
    scores = [[float(row["score_1"]), float(row["score_2"])] for row in csv.DictReader(printed.out.splitlines())]
    assert scores == [pytest.approx(row, abs=1e-4) for row in evaluated["scores"].to_pylist()]
    assert "fitted on 10 of these cases" in printed.err


@pytest.mark.parametrize(
    "alter",
    [
        lambda case: (case.context[1:], case.endings),
        lambda case: (["A new story."], case.endings),
        lambda case: ([*case.context[:2], "A new sentence.", case.context[3]], ["It rained.", "It snowed."]),
    ],
)
@pytest.mark.parametrize("arguments", [("compare", "bow"), ("predict", "--system=bow")])
def test_altered_copies_of_fitted_cases_are_rejected(built, command, tmp_path, alter, arguments):
    cases = write_cases(tmp_path / "altered.jsonl", map(alter, read_set(str(folder(built, "cloze")), "validation")))
    with pytest.raises(InputError, match="was fitted on the stories of 10 of these cases"):
        command(arguments[0], cases, arguments[1], "--store", built)


def test_another_story_with_two_of_the_same_sentences_is_no_copy():
    shared = ["She bought a few tickets.", "She asked some friends along."]
    fitted = Case(
        "1", ["Mae wanted to see a play.", *shared, "They loved the play."], ["Mae clapped hard.", "Mae fled town."]
    )
    other = Case(
        "2", ["Mae wanted to see a match.", *shared, "They loved the match."], ["Mae was glad.", "Mae felt ill."]
    )
    assert not FittedCases.of([fitted]).has_seen(other)


@needs_real_data
def test_no_case_of_the_published_test_set_is_a_copy_of_a_validation_case():
    validation, test = (
        cases_of(cloze_table(str(next(REAL.glob(f"real/cloze/*ALL_{name}.csv"))), SetSettings()))
        for name in ("val", "test")
    )
    assert not any(map(FittedCases.of(validation).has_seen, test))


def test_the_control_gives_every_case_another_story():
    cases = [Case(str(n), [f"Story {n % 2}."], ["A.", "B."], question=f"Question {n}?") for n in range(100)]
    assert all(own.context != other.context for own, other in zip(cases, swap_contexts(cases), strict=True))
    assert swap_contexts(cases[::2]) == []


def test_a_set_with_one_story_is_reported_without_a_control(store, tmp_path, in_process):
    cases = write_cases(
        tmp_path / "one.jsonl", [(["Ida found a zither."], [f"It had {n} strings.", "No."]) for n in range(3)]
    )
    options = {"set": [f"sets.one.path={cases}"]}
    build(store, **options)
    assert "<td>not run</td>" in (folder(store, "report", **options) / "report.html").read_text()
