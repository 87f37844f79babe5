"""Cases with any number of sentences and endings, in the layouts that people hold."""

import io
import json

import numpy as np
import openpyxl
import pytest

from common.errors import InputError
from pipelines.settings import SetSettings
from pipelines.stories.cases import cases_of, cloze_table, how_it_was_read
from pipelines.stories.sets import answers_of
from tests.pipelines.helpers import delimited, parquet, workbook

CASES = [
    (["Mr. Day ran.", "He fell, hard."], ["It's sore.", 'He said "ow".', "He flew."], 3),
    (["Al had a hen."], ["It laid an egg.", "It barked."], 1),
    ([f"Day {n} came." for n in range(1, 12)], ["It ended.", "It went on.", "No.", "Yes."], 2),
]


def lines(make):
    return "\n".join(json.dumps(make(*case)) for case in CASES)


def numbered(sentence, ending, first):
    header = [*(f"{sentence}{n + first}" for n in range(11)), *(f"{ending}{n + first}" for n in range(4)), "label"]
    rows = [[*(story + [""] * 11)[:11], *(ends + [""] * 4)[:4], answer - 1 + first] for story, ends, answer in CASES]
    return [header, *rows]


def in_cells(spell):
    return [["context", "endings", "label"], *([" ".join(story), spell(ends), n - 1] for story, ends, n in CASES)]


LAYOUTS = {
    "numbered": delimited(numbered("sentence", "ending", 1)),
    "numbered from 0": delimited(numbered("Sent ", "option_", 0), delimiter=";"),
    "columns reversed": delimited([row[::-1] for row in numbered("sentence", "choice", 1)]),
    "workbook": workbook(numbered("sentence", "ending", 1)),
    "two lists": lines(lambda story, ends, n: {"context": story, "endings": ends, "label": n - 1}),
    "under the key data": json.dumps(
        {"version": "1.1", "data": [{"context": story, "endings": ends, "label": n - 1} for story, ends, n in CASES]}
    ),
    "HellaSwag": lines(lambda story, ends, n: {"ctx": " ".join(story), "endings": ends, "label": str(n - 1)}),
    "the harness's": lines(
        lambda story, ends, n: (
            {"ctx": "No.", "endings": ["A.", "B."], "query": " ".join(story), "choices": ends}
            | {"label": str(n - 1), "gold": n - 1}
        )
    ),
    "letters": lines(
        lambda story, ends, n: {
            "prompt": " ".join(story),
            **dict(zip("ABCD", ends, strict=False)),
            "answer": "ABCD"[n - 1],
        }
    ),
    "nested": lines(
        lambda story, ends, n: {"question": " ".join(story), "choices": {"text": ends}, "answerKey": "ABCD"[n - 1]}
    ),
    "the answer's text": lines(lambda story, ends, n: {"story": story, "options": ends, "answer": ends[n - 1]}),
    "a question": lines(
        lambda story, ends, n: {"context": " ".join(story[:-1]), "question": story[-1], "choices": ends, "gold": n - 1}
    ),
    "a passage": lines(
        lambda story, ends, n: {
            "article": " ".join(story[:-1]),
            "query": story[-1],
            "options": ends,
            "correct_idx": n - 1,
        }
    ),
    "JSON in a cell": delimited(in_cells(json.dumps)),
    "Python in a cell": delimited(in_cells(repr), delimiter="\t"),
    "numpy in a cell": delimited(in_cells(lambda ends: str(np.array(ends)))),
    "Parquet": parquet(**{name: cells for name, *cells in zip(*in_cells(list), strict=True)}),
}


@pytest.fixture
def read(tmp_path):
    def read(content, numbering="auto", **columns):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        table = cloze_table(str(tmp_path / "file"), SetSettings(**columns))
        cases = cases_of(table)
        answers = answers_of(table, cases, numbering)
        return cases, answers.numbers, "; ".join([*how_it_was_read(table, cases), answers.remark])

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_cases(read, layout):
    cases, answers, _ = read(LAYOUTS[layout])
    assert [(case.joined().context, case.endings, answer) for case, answer in zip(cases, answers, strict=True)] == CASES


@pytest.mark.parametrize(
    "saved", [lines, lambda make: delimited([make(*CASES[0]), *(make(*case).values() for case in CASES)])]
)
def test_columns_of_any_name_can_be_named(read, saved):
    content = saved(
        lambda story, ends, n: {"obs": story[:1], "text": "No.", "more": " ".join(story[1:]), "next": ends, "y": n}
    )
    cases, answers, remarks = read(content, story_columns=("obs", "more"), ending_columns=("next",), answer_column="y")
    assert [(case.joined().context, case.endings, answer) for case, answer in zip(cases, answers, strict=True)] == CASES
    assert "not read: text" in remarks
    with pytest.raises(InputError, match="has no column nxt: its header is obs, text, more, next, y"):
        read(content, story_columns=("obs",), ending_columns=("nxt",))


def test_a_number_that_may_be_a_place_or_a_text_is_not_guessed_at(read):
    content = labelled("3", "1", endings=["3", "1", "2"])
    with pytest.raises(InputError, match="both a number and the text of an ending"):
        read(content)
    assert (read(content, "text")[1], read(content, "1/2")[1]) == ([1, 2], [3, 1])


def labelled(*labels, endings=("A.", "B.", "C.")):
    return "\n".join(json.dumps({"ctx": "It ran.", "topic": "x", "endings": endings, "label": n}) for n in labels)


def test_what_was_guessed_or_left_unread_is_said(read):
    _, answers, remarks = read(labelled(1, 2))
    assert answers == [2, 3]
    assert remarks == (
        "the text of `ctx` was split into the story's sentences; these columns were not read: topic; "
        "the answers were assumed to count from 0 (set cloze.answers to change this)"
    )
    assert read(labelled(1, 2), "1/2")[1] == [1, 2]
    assert read("context,ending1,ending2,ending3,label\nIt ran.,A.,B.,C.,1\nIt sat.,A.,B.,C.,2")[1] == [1, 2]
    assert read(labelled(-1, -1))[1] is read(labelled("", ""))[1] is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (labelled(0, 0, 3), "line 3: the answer is '3', but answers are read as 0/1/2"),
        (labelled(0, -1), "line 2: the answer is '-1'"),
        (labelled("A", "D"), "line 2: the answer is 'd'"),
        (labelled("B.", "Z."), "line 2: the answer is 'Z.'"),
        (labelled(False, True), "line 1: the answer is 'False', which is not the number, letter or text of an ending"),
        (labelled(0, endings=["A.", "", "C."]), "line 1: there is no ending 2"),
        (labelled(0, endings=["A."]), "no column for ending 2"),
        (labelled(0, endings=["A."] * 101), "2 to 100 endings, but this has 101"),
        (labelled(0, endings="A. | B."), "line 1: the endings are 'A. | B.', which is not a list"),
        (labelled(0).replace("It ran.", ""), "line 1: there is no story"),
        (
            "sentence1,ending1,ending2,ending4\nA.,B.,C.,D.",
            "the column ending4, but no column for the ending before it",
        ),
        ("context,ending1,ending2,label,gold\nA.,B.,C.,1,2", "two columns could be the answer, label and gold"),
        (
            "It ran far.,It sat down.,It lay down.,It got up.,It ate it.,It was ill.,It was well.",
            "cannot identify the story",
        ),
    ],
)
def test_a_bad_file_is_explained(read, text, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read(text)


def test_no_sheet_of_a_workbook_is_ignored_in_silence(read, caplog):
    header, *rows = numbered("sentence", "ending", 1)
    book = openpyxl.load_workbook(io.BytesIO(workbook([header, *rows])))

    def saved():
        book.save(file := io.BytesIO())
        return file.getvalue()

    book.create_sheet("Notes").append(["Made in May"])
    assert len(read(saved())[0]) == len(rows)
    assert "only the sheet Sheet was read, and not Notes" in caplog.text
    more = book.create_sheet("More")
    more.append(header)
    more.append(rows[0])
    with pytest.raises(InputError, match="has the sheets Sheet, More"):
        read(saved())
