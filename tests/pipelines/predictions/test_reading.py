"""Files of predictions, as tools and people save them."""

import gzip
import json

import openpyxl
import pandas as pd
import pytest

from common.cases import NO_CHOICE, Case, choose
from common.errors import InputError
from pipelines.predictions.reading import read_prediction_file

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


FRAME = pd.DataFrame({"id": [case.id for case in CASES], "pred": CHOICES})
SCORES = [[-1, -2], [-5, -4, -3], [-9.5, -9]]


@pytest.fixture
def read(tmp_path):
    def read(content, cases=CASES, **options):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prediction_file(
            str(tmp_path / "file"), cases, CHOICES if cases == CASES else [1] * len(cases), **options
        )[""]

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
        "id|choice\n007|1\n-b|3\né3|2\n",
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
        lines(*(sample(place, SCORES[place]) | {"doc_id": (place + 1) % 3} for place in range(3))),
        *(FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table")),
        FRAME.set_index("id").to_json(),
        lines(*(sample(place, SCORES[place], story_id=CASES[place].id) | {"doc_id": 9} for place in range(3))),
    ],
)
def test_a_layout(read, content):
    assert read(content).choices == CHOICES


@pytest.mark.parametrize(
    ("content", "choices"),
    [
        ("id,pred,p1,p2,p3\n007,1,0,1,\n-b,2,0,0,1\né3,1,0,1,", [2, 3, 2]),
        ("id,pred,p1,p2,p3\n007,1,1,0,\n-b,2,0,1,0\né3,1,1,0,", [1, 2, 1]),
        ("id,pred,gold\n007,1,0\n-b,2,2\né3,1,1", [2, 3, 2]),
    ],
)
def test_the_first_number_is_taken_from_the_evidence(read, content, choices):
    assert read(content).choices == choices


def test_the_first_number_may_be_given(read):
    assert [read("007,1\n-b,2\né3,1", choice_base=base).choices for base in (0, 1)] == [[2, 3, 2], [1, 2, 1]]


@pytest.mark.parametrize("blank", ["", "None", "nan", "-1"])
def test_a_blank_is_no_answer(read, blank):
    assert read(f"id,choice\n007,{blank}\n-b,3\né3,2").choices == [NO_CHOICE, 3, 2]
    assert read("id,p1,p2,p3\n007,,,\n-b,0,0,1\né3,0,1,").choices == [NO_CHOICE, 3, 2]


def test_ties_are_broken_as_everywhere_even_if_an_argmax_gave_them_to_the_first(read):
    cases = [Case(str(number), [f"Story {number}."], ["Yes.", "No."]) for number in range(20)]
    expected = [choose(case, [0, 0]) for case in cases]
    assert read(lines(*({"id": case.id, "scores": [0, 0]} for case in cases)), cases).choices == expected
    assert read(lines(*({"id": case.id, "scores": [0, 0], "pred": 0} for case in cases)), cases).choices == expected


def test_samples_of_cases_with_the_same_endings_are_told_apart_by_their_stories(read):
    cases = [
        Case(str(number), [story], ["Yes.", "No."]) for number, story in enumerate(["Ice melts.", "Fish fly.", "Go."])
    ]

    def logged(doc_id, story, totals):
        arguments = [[story, f" {ending}"] for ending in totals]
        return {
            "doc_id": doc_id,
            "arguments": arguments,
            "filtered_resps": [[total, False] for total in totals.values()],
        }

    samples = [
        logged(0, "Fish fly.", {"Yes.": -9, "No.": -1}),
        logged(1, "Ice melts.", {"No.": -9, "Yes.": -1}),
        logged(2, "Go.", {"Yes.": -7, "No.": -6}),
    ]
    assert (read(lines(*samples), cases).choices, read(lines(*samples), cases).rule) == ([1, 2, 2], "acc")
    assert read(lines(*samples), cases, rule="acc_norm").choices == [1, 2, 1]


def test_samples_that_ask_for_letters_or_whose_stories_start_alike(read):
    cases = [Case("1", ["Al ran."], ["Yes.", "No."]), Case("2", ["Al ran.", "He fell."], ["Yes.", "No."])]

    def logged(place, prompt, asked):
        return {"doc_id": place, "arguments": [[prompt, text] for text in asked], "filtered_resps": [[-1, 0], [-2, 0]]}

    samples = logged(0, "Al ran. He fell.", [" No.", " Yes."]), logged(1, "Al ran.", [" Yes.", " No."])
    assert read(lines(*samples), cases).choices == [1, 2]
    assert read(lines(logged(0, "Al ran.\nA. No.\nB. Yes.\nAnswer:", [" A", " B"])), cases[:1]).choices == [2]


def test_a_blank_choice_in_a_sample_is_no_ending(read):
    arguments = [["Tom ran.", text] for text in (" He fell.", " ", " He flew.")]
    logged = {"doc_id": 0, "arguments": arguments, "filtered_resps": [[-9, 0], [-1, 0], [-5, 0]]}
    assert read(lines(logged), CASES[:1]).scores == [[-9, -5]]


def test_samples_may_hold_the_options_in_their_prompts_as_winogrande_does(read):
    cases = [Case(rest, [], ["cup", "rug"], lead_in="So the", following=rest) for rest in ("broke.", "tore.")]

    def logged(rest, totals):
        return {
            "doc_id": 0,
            "doc": {"sentence": f"So the _ {rest}", "option1": "cup", "option2": "rug"},
            "arguments": [[f"So the {option}", f" {rest}"] for option in ("cup", "rug")],
            "filtered_resps": [[total, 0] for total in totals],
        }

    assert read(lines(logged("tore.", [-2, -1]), logged("broke.", [-1, -2])), cases).choices == [1, 2]


def test_cases_with_no_ids_may_be_numbered_from_0(read):
    cases = [case._replace(id=str(number)) for number, case in enumerate(CASES, 1)]
    assert read(FRAME[["pred"]].to_json(), cases).choices == CHOICES


def test_a_file_that_unpacks_to_too_much_is_refused(read):
    with pytest.raises(InputError, match="has over 2,000,000 rows"):
        read(gzip.compress(b"id,choice\n" + b"007,1\n" * 3_000_000, 1))


def test_a_guess_is_said(read):
    assert read("id,choice\n007,1\n-b,3\né3,2").remarks == ()
    assert read("id,gold,pred\n007,0,0\n-b,0,1\né3,0,1").remarks == (
        "the choices count from 0, since line 2 has a 0",
        "columns read: id, pred; columns ignored: gold",
    )
    assert "in 1 case the choice is not" in read("id,choice,p1,p2,p3\n007,1,0,1,\n-b,3,0,0,1\né3,2,0,1,").remarks[0]
    logged = lines(*(sample(place, SCORES[place]) | {"acc": 0.0} for place in range(3)))
    assert "`acc` disagrees with the cases' answers on 3 cases" in read(logged).remarks[-1]


@pytest.mark.parametrize("other", [[0, 2, 1], [1, 3, 2]])
def test_a_system_does_not_take_its_index_base_from_another(tmp_path, other):
    rows = [
        {"model": name, "id": case.id, "pred": number}
        for name, numbers in {"other": other, "unclear": [1, 2, 1]}.items()
        for case, number in zip(CASES, numbers, strict=True)
    ]
    path = tmp_path / "file.jsonl"
    path.write_text(lines(*rows))
    with pytest.raises(InputError, match=r"whether the choices of unclear count from 0 or from 1.*--choice-base"):
        read_prediction_file(str(path), CASES, CHOICES)
    for base, choices in ((0, [2, 3, 2]), (1, [1, 2, 1])):
        found = read_prediction_file(str(path), CASES, CHOICES, choice_base=base)
        assert (found["other"].choices, found["unclear"].choices) == (CHOICES, choices)


def test_a_file_may_hold_several_systems_but_not_several_sheets(tmp_path):
    rows = [["model", "id", "pred"], *([name, case.id, 1 + (name == "b")] for name in "ab" for case in CASES)]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path := str(tmp_path / "file.xlsx"))
    found = read_prediction_file(path, CASES, CHOICES, choice_base=1)
    assert {name: predictions.choices for name, predictions in found.items()} == {"a": [1] * 3, "b": [2] * 3}
    book.create_sheet("gold").append(rows[0])
    book.save(path)
    with pytest.raises(InputError, match="has the sheets Sheet, gold"):
        read_prediction_file(path, CASES, CHOICES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,choice\n007,1\n-b,3", "has no row for the id 'é3'"),
        ("id,choice\n007,1\n-b,3\né3,2\n007,1", "repeats the id '007'"),
        ("id,choice\n007,1\n-b,3\né3,2\nx,1\ny,1", "has the ids 'x', 'y', which no case has"),
        ("id,choice\n007,1\n-b,3\n,2", "line 4: the row has no id"),
        ("id,choice\n007,3\n-b,3\né3,2", "line 2: the choice is '3'. It must be .* from 1 to 2"),
        ("id,choice\n007,2\n-b,3\né3,0", "line 2: .* since line 4 has a 0"),
        ("id,label,bert\n007,1,2\n-b,3,1\né3,2,2", "label holds the correct answers, and none of bert"),
        ("id,choice\n007,1\n-b,maybe\né3,2", "line 3: the choice is 'maybe'"),
        ("id,choice\n007,1\n-b,2\né3,1", "cannot tell whether the choices count from 0 or from 1"),
        ("id,pred,gold\n007,1,1\n-b,2,3\né3,1,2", "cannot tell whether"),
        ("id,choice", "has no row for the ids '007'"),
        ("id,score_1,score_2\n007,1,2\n-b,1,2\né3,1,2", "line 3: the case '-b' has 3 endings"),
        ("id,p1,p2,p3\n007,nan,2\n-b,1,2,3\né3,1,2", "line 2: the case '007'"),
        ("choice\n1\n3\n2", "The file needs a column `id`"),
        (lines(sample(0, [1, 2]), sample(1, [1, 2, 3])), "has no sample for 1 case, such as the id 'é3'"),
        (lines(*(sample(i, SCORES[i]) for i in range(3))).replace("He won", "He hid"), "line 3: .* match no case"),
        (lines(*(sample(i, SCORES[i]) for i in (0, 1, 2, 0))), "line 4: .* an earlier line matched"),
        (lines({"doc_id": 0, "filtered_resps": ["He fell."]}), "no log-likelihoods"),
    ],
)
def test_a_bad_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_cases_that_share_an_id_take_its_rows_in_order(read):
    cases = [CASES[0], CASES[1], CASES[2]._replace(id="007")]
    assert read("id,choice\n007,1\n-b,3\n007,2", cases).choices == CHOICES
    with pytest.raises(InputError, match="several cases have the id '007', so the rows must be in the order"):
        read("id,choice\n007,2\n007,1\n-b,3", cases)
    with pytest.raises(InputError, match="fewer rows than there are cases with the id '007'"):
        read("id,choice\n007,1\n-b,3", cases)


def test_a_comment_above_json_lines_is_named_as_the_fault(read):
    with pytest.raises(InputError, match=r"is not valid JSON.*line 1"):
        read("// From my model\n" + lines({"id": "007", "choice": 1}))
