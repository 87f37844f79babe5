import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import storycloze
from common.errors import InputError

ROWS = [
    {"id": "a", "story": "Dr. Lee ran. She fell.", "endings": ["<b>Yes.</b>", "No."], "label": 0},
    {"id": "b", "story": "It rained.", "endings": ["Wet.", "Dry.", "Hot."], "label": 2},
]


def shuffled_data_set(rows):
    import datasets

    return datasets.Dataset.from_list([rows[1], rows[0], rows[0]]).select([1, 0])


def with_numpy(rows):
    return [row | {"endings": np.array(row["endings"]), "label": np.int64(row["label"])} for row in rows]


@pytest.mark.parametrize("convert", [with_numpy, pd.DataFrame, pa.Table.from_pylist, shuffled_data_set])
def test_a_table_gives_what_its_file_does(convert, tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps(ROWS))
    cases = storycloze.read_cases(convert(ROWS))
    assert (cases, cases.answers) == (storycloze.read_cases(tmp_path / "cases.json"), [1, 3])
    assert cases[0].context == ["Dr. Lee ran.", "She fell."]
    assert [row["choice"] for row in storycloze.predict(convert(ROWS), "first")] == [1, 1]


def test_cases_keep_their_answers_and_stay_text():
    cases = storycloze.read_cases(ROWS)
    cases.reverse()
    assert cases.answers == pickle.loads(pickle.dumps(cases)).answers == [3, 1]
    assert "&lt;b&gt;Yes" in cases._repr_html_()


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        (5, "of the type int"),
        ([], "cases is empty"),
        (["It ran."], "of the type list"),
        ([*ROWS, {"story": "It ran.", "endings": ["Only."]}], "^cases, line 3: there is no ending 2"),
        (pd.DataFrame({"x": ["It ran."], "y": ["Yes."]}), "^cases: cannot identify the story"),
    ],
)
def test_bad_tables_get_one_clear_error(cases, message):
    with pytest.raises(InputError, match=message):
        storycloze.read_cases(cases)


def test_a_submission_has_the_columns_of_the_2018_test_set(command, tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps(ROWS))
    printed = command("predict", tmp_path / "cases.json", "--system=first", "--submission").out
    assert printed == "InputStoryid,AnswerRightEnding\na,1\nb,1\n"


def test_a_shuffled_data_frame_is_known_by_its_index(tmp_path):
    rows = [{"story": f"It was {n}.", "endings": ["Yes.", "No."], "label": n % 2} for n in range(6)]
    frame = pd.DataFrame(rows).iloc[[3, 0, 1, 4, 5, 2]]
    frame.to_csv(tmp_path / "cases.csv")
    oracle = pd.DataFrame({"id": frame.index, "choice": frame["label"]})
    for cases in (frame, tmp_path / "cases.csv"):
        assert storycloze.compare(cases, [oracle])["systems"][0]["accuracy"] == 1
    assert [case.id for case in storycloze.read_cases(pd.DataFrame(rows).iloc[4:])] == ["4", "5"]
