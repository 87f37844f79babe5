"""Files of predictions, as tools and people save them."""

import gzip
import json

import openpyxl
import pytest

from common.errors import InputError
from common.tables import Case
from pipelines.predictions.reading import read_predictions

CASES = [
    Case("007", ["Tom ran."], ["He fell.", "He flew."]),
    Case("-b", ["Sue sat."], ["She sang.", "She ate.", "She left."]),
    Case("é3", ["Al slept."], ["He woke.", "He won."]),
]
CHOICES = [1, 3, 2]


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def sample(place, scores, **doc):
    arguments = {
        f"gen_args_{i}": {"arg_0": "Story", "arg_1": f" {ending}"} for i, ending in enumerate(CASES[place].endings)
    }
    responses = [[str(score), "False"] for score in scores]
    return {"doc_id": place, "doc": doc, "target": "0", "arguments": arguments, "filtered_resps": responses, "acc": 1}


SCORES = [[-1, -2], [-5, -4, -3], [-9.5, -9]]


@pytest.fixture
def read(tmp_path):
    def read(content, cases=CASES):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_predictions(str(tmp_path / "file"), cases, CHOICES)[""]

    return read


@pytest.mark.parametrize(
    "content",
    [
        "id,choice\né3,2\n007,1\n-b,3\n",
        "\ufeffID; Prediction\r\n7;1.0\r\n'-b;3.0\r\n\r\né3;2.0\r\n",
        "id\tpred\n007\t0\n-b\t2\né3\t1".encode("utf-16"),
        "id,pred\n007,A\n-b,C\né3,b".encode("cp1252"),
        # The bytes are the test's id, which every worker must see alike.
        gzip.compress("007 1\n-b 3\né3 2\n".encode(), mtime=0),
        "007,1\n-b,3\né3,2\n",
        "case,my model\n007,1\n-b,3\né3,2\n",
        "InputStoryid,AnswerRightEnding\n007,1\n-b,3\né3,2\n",
        ",id,label,predicted_label\n0,007,1,0\n1,-b,1,2\n2,é3,1,1\n",
        "id,output\n007,He fell.\n-b,She left.\né3,He won.\n",
        "id,label,score_1,score_2,score_3\n007,2,0.9,0.1,\n-b,2,-inf,1,2\né3,2,1,1e3,\n",
        'id,scores\n007,"[0.9, 0.1]"\n-b,[0.  0.2 0.8]\né3,"[-2, -1]"\n',
        "id,label,preds\n007,2,1\n-b,2,3\né3,2,2\n",
        "id;p0;p1;p2\n007;0,9;0,1;\n-b;0;0,2;0,8\né3;0,4;0,6;\n",
        "id,choice,score_1,score_2,score_3\n007,1,0,0,\n-b,3,0,0,0\né3,2,0,0,\n",
        "Run 4, of May;\n\nid;choice\n007;1\n-b;3\né3;2\n",
        "sep=,\n# From my model\nid,score_1,score_2,score_3\n007,\u22121,\u22122,\n-b,0,1,2\né3,1,2,\n",
        json.dumps({"é3": 2, "007": 1, "-b": 3}, indent=1),
        json.dumps([{"id": case.id, "choice": choice} for case, choice in zip(CASES, CHOICES, strict=True)]),
        lines(*({"id": case.id, "scores": scores} for case, scores in zip(CASES, SCORES, strict=True))),
        lines(*(sample(place, SCORES[place]) for place in (2, 0, 1))),
        lines(*(sample(place, SCORES[place], story_id=CASES[place].id) | {"doc_id": 9} for place in range(3))),
    ],
)
def test_a_layout(read, content):
    assert read(content).choices == CHOICES


def test_a_guess_is_said(read):
    assert read("id,choice\n007,1\n-b,3\né3,2").remarks == ()
    assert read("id,choice\n007,1\n-b,1\né3,1").remarks == ("its choices were taken to count from 1",)
    assert read("id,gold,pred\n007,0,0\n-b,0,1\né3,0,1").remarks == (
        "its choices were taken to count from 0",
        "these columns were read: id, pred; and these were not: gold",
    )
    assert "2 of 3 cases are ties" in read("id,p1,p2,p3\n007,0,0,\n-b,1,1,0\né3,0,1,").remarks[1]
    assert "in 1 cases its choice is not" in read("id,choice,p1,p2,p3\n007,1,0,1,\n-b,3,0,0,1\né3,2,0,1,").remarks[0]
    logged = lines(*(sample(place, SCORES[place]) | {"acc": 0.0} for place in range(3)))
    assert "`acc` disagrees with the cases' answers on 3 cases" in read(logged).remarks[-1]


def test_a_file_may_hold_several_systems_but_not_several_sheets(tmp_path):
    rows = [["model", "id", "pred"], *([name, case.id, 1 + (name == "b")] for name in "ab" for case in CASES)]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path := str(tmp_path / "file.xlsx"))
    found = read_predictions(path, CASES, CHOICES)
    assert {name: predictions.choices for name, predictions in found.items()} == {"a": [1] * 3, "b": [2] * 3}
    book.create_sheet("gold").append(rows[0])
    book.save(path)
    with pytest.raises(InputError, match="has the sheets Sheet, gold"):
        read_predictions(path, CASES, CHOICES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,choice\n007,1\n-b,3", "has no row for the id 'é3'"),
        ("id,choice\n007,1\n-b,3\né3,2\n007,1", "repeats the id '007'"),
        ("id,choice\n007,1\n-b,3\né3,2\nx,1\ny,1", "has the ids 'x', 'y', which no case has"),
        ("id,choice\n007,1\n-b,3\n,2", "line 4: it has no id"),
        ("id,choice\n007,3\n-b,3\né3,2", "line 2: its choice is '3'. It must be .* from 1 to 2"),
        ("id,choice\n007,2\n-b,3\né3,0", "line 2: .* since line 4 has a 0"),
        ("id,label,bert\n007,1,2\n-b,3,1\né3,2,2", "label holds the right answers, and none of bert"),
        ("id,choice\n007,1\n-b,\né3,2", "line 3: its choice is ''"),
        ("id,choice", "has no row for the ids '007'"),
        ("id,score_1,score_2\n007,1,2\n-b,1,2\né3,1,2", "line 3: the case '-b' has 3 endings"),
        ("id,p1,p2,p3\n007,nan,2\n-b,1,2,3\né3,1,2", "line 2: the case '007'"),
        ("choice\n1\n3\n2", "It needs a column `id`"),
        (lines(sample(0, [1, 2]), sample(1, [1, 2, 3])), "has no row for the id '2'"),
        (lines(*(sample(i, [1, 2, 3]) | {"doc_id": (i + 1) % 3} for i in range(3))), "endings are not those of"),
        (lines({"doc_id": 0, "filtered_resps": ["He fell."]}), "no log-likelihoods"),
    ],
)
def test_a_bad_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_cases_that_repeat_an_id_cannot_be_matched(read):
    with pytest.raises(InputError, match="they repeat the id '007'"):
        read("id,choice\n007,1", [CASES[0], CASES[0]])


def test_a_comment_above_json_lines_is_named_as_the_fault(read):
    with pytest.raises(InputError, match=r"is not valid JSON.*line 1"):
        read("// From my model\n" + lines({"id": "007", "choice": 1}))
