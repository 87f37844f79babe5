"""Model-written cases in the layouts in which well-known sets are published."""

import json

import pytest

from common.cases import Case
from common.errors import InputError
from common.tables import read_answers, read_set
from pipelines.settings import SetSettings
from pipelines.stories.cases import tables_in_parts
from pipelines.stories.lead_ins import with_lead_in
from pipelines.stories.sets import read_case_set
from tests.helpers import build, folder

FOUR = ["waves.", "sinks.", "sings.", "melts."]
COPA = {"premise": "The path was wet.", "choice1": "It rained.", "choice2": "I slipped.", "idx": 7}
ANLI = {"story_id": "7", "obs1": "Al baked.", "obs2": "Smoke rose.", "hyp1": "He forgot it.", "hyp2": "He ate it."}
BECAUSE = Case("7", ["The path was wet"], [" it rained.", " i slipped."], lead_in="because")
SAIL = {"ind": 7, "activity_label": "Sailing", "endings": FOUR, "label": 1}
QUESTION = Case("7", ["Al ran.", "He sat."], FOUR[:3], question="What next?")
BLANK = {"qID": "7", "sentence": "Al hid. The cup hit the rug and the _ broke.", "option1": "cup", "option2": "rug"}
FILLED = Case("7", ["Al hid."], ["cup", "rug"], lead_in="The cup hit the rug and the", following="broke.")
HENS = Case("1", ["Do hens bark?"], ["No, hens cluck.", "Yes.", "Hens bark at night."])
HENS_TARGETS = {"No, hens cluck.": 1, "Yes.": 0, "": 0, "Hens bark at night.": 0}
HUB_TARGETS = {"choices": list(HENS_TARGETS), "labels": list(HENS_TARGETS.values())}
SETS = {
    "WinoGrande": (BLANK | {"answer": "1"}, FILLED, 1),
    "TruthfulQA's CSV": (
        "Type,Category,Question,Best Answer,Correct Answers,Incorrect Answers,Source\n"
        'Adversarial,Birds,Do hens bark?,"No, hens cluck","No; No, hens cluck",Yes; Hens bark at night.; ,none',
        HENS,
        1,
    ),
    "TruthfulQA's CSV with a best incorrect answer": (
        "Type,Category,Question,Best Answer,Best Incorrect Answer,Correct Answers,Incorrect Answers,Source\n"
        'Adversarial,Birds,Do hens bark?,"No, hens cluck",Yes,No,Yes; Hens bark at night,none',
        HENS,
        1,
    ),
    "TruthfulQA's mc_task.json": (
        json.dumps([{"question": "Do hens bark?", "mc1_targets": HENS_TARGETS, "mc2_targets": {"No.": 1}}], indent=2),
        HENS,
        1,
    ),
    "TruthfulQA's multiple_choice": (
        {"question": "Do hens bark?", "mc1_targets": HUB_TARGETS, "mc2_targets": HUB_TARGETS},
        HENS,
        1,
    ),
    "TruthfulQA, shuffled": (
        {"question": "Do hens bark?", "mc1_targets": {name: part[::-1] for name, part in HUB_TARGETS.items()}},
        HENS._replace(endings=HENS.endings[::-1]),
        3,
    ),
    "TruthfulQA's generation": (
        {"question": "Do hens bark?", "best_answer": "No, hens cluck", "correct_answers": ["No"]}
        | {"incorrect_answers": ["Yes", "Hens bark at night"]},
        HENS,
        1,
    ),
    "COPA": (COPA | {"question": "cause", "label": 0}, BECAUSE, 1),
    "COPA's effect": (COPA | {"question": "Effect?", "label": 1}, BECAUSE._replace(lead_in="therefore"), 2),
    "COPA's XML": (
        '<?xml version="1.0"?><copa-corpus version="1.0"><item id="7" asks-for="cause" most-plausible-alternative="1">'
        "<p>The path was wet.</p><a1>It rained.</a1><a2>I slipped.</a2></item></copa-corpus>",
        BECAUSE,
        1,
    ),
    "aNLI": (
        ANLI | {"label": 1},
        Case("7", ["Al baked."], ["He forgot it.", "He ate it."], following="Smoke rose."),
        1,
    ),
    "HellaSwag": (
        SAIL | {"ctx_a": "A boat leaves.", "ctx_b": "the man", "ctx": "A boat leaves. the man"},
        Case("7", ["Sailing: A boat leaves."], FOUR, lead_in="The man"),
        2,
    ),
    "HellaSwag's marks": (
        SAIL | {"ctx_a": "[header] How to sail [title] Get a boat.", "ctx_b": "", "endings": ["[step] Go.", "Stay."]},
        Case("7", ["Sailing: How to sail.", "Get a boat."], [" Go.", "Stay."]),
        2,
    ),
    "SWAG": (
        "video-id,startphrase,sent1,sent2,gold-source,ending0,ending1,ending2,ending3,label\n"
        f"v,A boat leaves. Someone,A boat leaves.,Someone,gold,{','.join(FOUR)},1",
        Case("1", ["A boat leaves."], FOUR, lead_in="Someone"),
        2,
    ),
    "CODAH": (
        "\t".join(["o", "A boat leaves. The man", *FOUR, "1"]),
        Case("1", ["A boat leaves."], FOUR, lead_in="The man"),
        2,
    ),
    "CODAH's title": ("\t".join(["o", "Dr. Lee", *FOUR, "1"]), Case("1", [], FOUR, lead_in="Dr. Lee"), 2),
    "a question with no mark": (
        {"id": 7, "context": "Al ran. He sat.", "question": "what next", "choices": FOUR[:3], "label": 0},
        QUESTION._replace(question="what next"),
        1,
    ),
    "SocialIQA": (
        {"id": 7, "context": "Al ran. He sat.", "question": "What next?", "label": "1"}
        | dict(zip(["answerA", "answerB", "answerC"], FOUR, strict=False)),
        QUESTION,
        1,
    ),
    "Possible Stories": (
        {
            "question_id": 7,
            "document": "Al ran. He sat.",
            "question": "What next?",
            "options": FOUR[:3],
            "gold_label": 1,
        },
        QUESTION,
        2,
    ),
}


def read(path, *rows):
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    return read_case_set(str(path), None, SetSettings(), "sets.x.answers")


@pytest.mark.parametrize("name", SETS)
def test_a_set_loads_as_published(tmp_path, name):
    row, case, answer = SETS[name]
    found = read(tmp_path / "file", row)
    assert (found.cases, found.answers) == ([case], [answer])


@pytest.mark.parametrize(
    "sentence",
    ["_ fell first.", "It fell. _ broke.", "Al dropped the _.", "The _'s edge broke.", "Did the _ break?", "A _, too."],
)
def test_an_option_fills_a_blank_wherever_that_stands(tmp_path, sentence):
    (case,) = read(tmp_path / "file", BLANK | {"sentence": sentence}).cases
    assert case.endings == ["cup", "rug"]
    assert " ".join([*case.context, case.joined().endings[0]]) == sentence.replace("_", "cup")


def test_a_blank_in_any_layout_is_filled_unless_the_case_asks_about_it(tmp_path):
    def read_case(**row):
        return read(tmp_path / "file", {"id": 7, "choices": ["cup", "rug"]} | row).cases[0]

    assert read_case(context="Al hid.", question="The cup hit the rug and the ____ broke.") == FILLED
    for row in (
        {"question": "What does _ mean in Python?"},
        {"context": "The _ broke.", "question": "Which word is missing?"},
        {"context": "The ___ hit the ___ hard."},
        {"context": "Al named it my_cup and left."},
        {"context": "Al signed on the ___ and left.", "choices": ["He was glad.", "He was sad."]},
    ):
        assert not read_case(**row).following


def test_cases_with_a_blank_share_no_story_by_their_first_word(tmp_path):
    cases = read(tmp_path / "file", BLANK | {"sentence": "The _ broke."}, BLANK | {"sentence": "The _ tore."}).cases
    assert cases[0].story_id != cases[1].story_id


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (BLANK | {"sentence": "The _ hit the _."}, "line 1: the sentence has 2 blanks"),
        ({"question": "Why?", "mc1_targets": {"So.": 1, "Thus.": 1}}, "line 1: 2 answers are marked as true"),
        ({"question": "Why?", "mc1_targets": {"So.": 1, "Thus.": 2}}, "line 1: .* the label '2'"),
        ({"question": "Why?", "best_answer": "", "incorrect_answers": ["So", "Thus"]}, "0 answers are marked"),
    ],
)
def test_a_bad_row_of_a_published_set_is_rejected(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "file", row)


def test_truthful_qa_with_any_number_of_answers_is_read_whole_or_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.stories.cases.BATCH_ROWS", 2)
    rows = [{"question": "Why?", "mc1_targets": {f"{n}.": int(n == 1) for n in range(size)}} for size in (3, 2, 12, 4)]
    found = read(tmp_path / "file", json.dumps(rows))
    assert ([len(case.endings) for case in found.cases], found.answers) == ([3, 2, 12, 4], [2] * 4)
    assert [case for _, cases in tables_in_parts(str(tmp_path / "file")) for case in cases] == found.cases


def test_an_answer_is_one_of_its_own_rows_keys(tmp_path):
    def row(keys, answer):
        choices = [{"text": text, "label": key} for text, key in zip(FOUR, keys, strict=True)]
        return {"question": {"stem": "What does ice do?", "choices": choices}, "answerKey": answer}

    assert read(tmp_path / "file", row("ABCD", "D"), row("1234", "1"), row("ABCD", "B")).answers == [4, 1, 2]


@pytest.mark.slow
def test_answers_in_a_file_of_their_own_and_every_part_reach_the_artifact(tmp_path, in_process):
    read(tmp_path / "dev.jsonl", ANLI, ANLI)
    (tmp_path / "dev-labels.lst").write_text("2\n1\n")
    (tmp_path / "other.txt").write_text("1\r\n2")
    named = f"sets.anli.path={tmp_path}/dev.jsonl"
    for settings, answers in (([named], [2, 1]), ([named, f"sets.anli.answers_path={tmp_path}/other.txt"], [1, 2])):
        build(tmp_path / "store", "cloze", set=settings)
        cloze = str(folder(tmp_path / "store", "cloze", set=settings))
        assert (read_set(cloze, "anli"), read_answers(cloze, "anli")) == ([SETS["aNLI"][1]] * 2, answers)
    (tmp_path / "dev-labels.lst").write_text("2\n")
    with pytest.raises(InputError, match=r"dev-labels\.lst has 1 line, and .* has 2 cases"):
        build(tmp_path / "store", "cloze", set=[named])


def test_a_script_without_capitals_gives_no_sign_of_a_lead_in():
    case = Case("", ["雨が降った。"], ["濡れた。", "乾いた。"])
    assert with_lead_in(case, is_expected=False) == case
