import csv
import gzip
import json

import pyarrow.parquet as pq
import pytest

from common import files
from common.cases import Case
from common.errors import InputError
from pipelines.reading import records
from pipelines.stories import cases
from pipelines.stories.cases import cases_of, cloze_table
from pipelines.stories.stage import read_stories
from tests.helpers import artifact, build, folder
from tests.pipelines.helpers import answers_of, delimited, parquet, workbook, zipped

STORIES = [
    ["Zoë ran, fast.", 'She said "go; now" to Mr. Day.', "It's late.", "He came too.", "They won!"],
    ["Al had a hen.", "It laid an egg.", "He sold it.", "He got $5.", "He was glad."],
]
STORY_TABLE = [["storyid", "storytitle", *(f"sentence{n}" for n in range(1, 6))]] + [
    [f"s{i}", "A title", *story] for i, story in enumerate(STORIES)
]
CLOZE_TABLE = [
    [
        "InputStoryid",
        *(f"InputSentence{n}" for n in range(1, 5)),
        "RandomFifthSentenceQuiz1",
        "RandomFifthSentenceQuiz2",
        "AnswerRightEnding",
    ],
    ["a", *STORIES[0], "They slept.", 1],
    ["b", *STORIES[1], "He flew.", 2],
]


def objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


SAVED = {
    "csv": delimited,
    "semicolons": lambda rows: "sep=;\n" + delimited(rows, delimiter=";"),
    "tabs": lambda rows: delimited(rows, delimiter="\t"),
    "unquoted tabs": lambda rows: "\n".join("\t".join(map(str, row)) for row in rows),
    "pipes": lambda rows: delimited(rows, delimiter="|", quoting=csv.QUOTE_ALL),
    "BOM": lambda rows: delimited(rows).encode("utf-8-sig"),
    "cp1252": lambda rows: delimited(rows).replace("'", "’").encode("cp1252"),
    "UTF-16": lambda rows: delimited(rows, delimiter="\t").encode("utf-16"),
    "gzip": lambda rows: gzip.compress(delimited(rows).encode()),
    "header case": lambda rows: delimited([[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "title and empty rows": lambda rows: delimited([["Stories, 2016"], [], rows[0], [""] * 8, *rows[1:], []]),
    "index column": lambda rows: delimited([[i - 1 if i else "", *row] for i, row in enumerate(rows)]),
    "columns reversed": lambda rows: delimited([row[::-1] for row in rows]),
    "header repeated": lambda rows: delimited([*rows[:2], rows[0], *rows[2:]]),
    "a stray NUL": lambda rows: delimited(rows).replace("hen", "he\0n"),
    "scientific numbers": lambda rows: delimited([[f"{c:.2E}" if c in (1, 2) else c for c in row] for row in rows]),
    "no header": lambda rows: delimited(rows[1:]),
    "xlsx": workbook,
    "Parquet": lambda rows: parquet(**{name: column for name, *column in zip(*rows, strict=True)}),
    "JSON": lambda rows: json.dumps(objects(rows), indent=1),
    "JSON Lines": lambda rows: "\n".join(map(json.dumps, objects(rows))),
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / "file")

    return save


@pytest.mark.parametrize("way", SAVED)
def test_however_a_table_was_saved(save, way):
    assert read_stories(save(SAVED[way](STORY_TABLE))) == STORIES
    table = cloze_table(save(SAVED[way](CLOZE_TABLE)))
    assert cases_of(table) == [Case(row[0], row[1:5], row[5:7]) for row in CLOZE_TABLE[1:]]
    assert answers_of(table) == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map("\t".join, STORIES)),
        "\n".join(map("\n".join, STORIES)),
        "\n\n".join(map("\n".join, STORIES)),
        "\n".join(map(" ".join, STORIES)),
        "\n".join(f"A title\t{' '.join(story)}" for story in STORIES),
        "\n".join(json.dumps([" ".join(story)]) for story in STORIES),
        json.dumps(STORIES),
        delimited([["title", "story"], *(["A title", " ".join(story)] for story in STORIES)]),
    ],
)
def test_stories_as_scripts_save_them(save, text):
    assert read_stories(save(text)) == STORIES


def answered(*answers):
    header = [*(f"sentence{n}" for n in range(1, 5)), "end1", "end2", "label"]
    return delimited([header, *([*STORIES[1], "He flew.", answer] for answer in answers)])


@pytest.mark.parametrize(
    ("cells", "numbering", "answers"),
    [((0, 1), "auto", [1, 2]), ((2.0, 1.0), "auto", [2, 1]), ((1, 1), "0/1", [2, 2]), (("", ""), "auto", None)],
)
def test_answers(save, cells, numbering, answers):
    assert answers_of(cloze_table(save(answered(*cells))), numbering) == answers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (answered(1, 1), "every answer is 1.*cloze.answers"),
        (answered(1, 2, 2, 0), "line 5: the answer is '0'.*cloze.answers"),
        (answered(1, 2, ""), "line 4: the row has no answer"),
        (answered(1, 2) + "One.,Two.\n", "line 4: there is no ending 1"),
        (answered(1, 2) + "One, and more.,B.,C.,D.,E.,F.,1\n", "line 4: the row has more cells"),
        (answered(1, 2) + '"One.,B.,C.,D.,E.,F.,1\n', "line 4.*quotation mark"),
        (answered(), "no rows"),
        (delimited(STORY_TABLE), "no column for ending 1"),
        ("", "is empty"),
        ("<!DOCTYPE html><html>Sign in</html>", "not a table"),
        ('{"sentence1": ', "not valid JSON"),
    ],
)
def test_a_bad_cloze_file_is_explained(save, text, message):
    def read():
        table = cloze_table(save(text))
        return cases_of(table), answers_of(table)

    with pytest.raises(InputError, match=f"file.*{message}"):
        read()


def test_a_missing_line_does_not_shift_the_stories_after_it(save):
    with pytest.raises(InputError, match="line 4"):
        read_stories(save("\n\n".join(map("\n".join, [STORIES[0][:4], STORIES[1], [*STORIES[0], "More."]]))))


@pytest.mark.slow
def test_leaked_and_repeated_stories_are_dropped(data, store):
    case = list(csv.reader((data / "cloze/test.csv").open()))[1]
    story = list(csv.reader((data / "rocstories/stories.csv").open()))[1]
    (data / "rocstories/more.csv").write_text(delimited([[*case[1:5], "A new ending."], story[1:]]))
    assert build(store, "stories", data=data) == ["stories"]
    counts = artifact(store, "stories", data=data).manifest.counts
    assert counts["sources"]["stories"]["dropped"] == {"stories": {"cloze leak": 1, "duplicate": 1}}
    assert artifact(store, "stories", data=data).digest() == artifact(store, "stories").digest()
    assert pq.read_table(folder(store, "stories") / "train")["position"].to_pylist()[:6] == [0, 1, 2, 3, 4, 0]


@pytest.mark.slow
def test_sets_that_overlap_are_refused(data, tmp_path):
    with (data / "cloze/validation.csv").open("a") as file:
        file.write((data / "cloze/test.csv").read_text().splitlines()[1])
    with pytest.raises(InputError, match="overlap in 1 story"):
        build(tmp_path / "store", "cloze", data=data)


MANY = [CLOZE_TABLE[0][1:]] + [[f"{n} Zoë’s day.", *row[2:]] for n in range(150) for row in CLOZE_TABLE[1:]]


@pytest.mark.parametrize(
    "saved",
    [
        lambda: delimited(MANY).encode(),
        lambda: delimited(MANY).encode("cp1252"),
        lambda: gzip.compress(delimited(MANY).encode("utf-8-sig")),
        lambda: delimited(MANY, delimiter="\t", lineterminator="\r").encode("utf-16"),
        lambda: (delimited(MANY[:100]) + delimited(MANY[:1] + MANY[100:])).encode(),
        lambda: delimited(MANY[1:]).encode(),
        lambda: json.dumps(objects(MANY), ensure_ascii=False).encode(),
        lambda: "\n".join(map(json.dumps, objects(MANY))).encode(),
        lambda: parquet(**{name: cells for name, *cells in zip(*MANY, strict=True)}),
        lambda: workbook(MANY),
    ],
)
def test_a_file_read_in_parts_gives_the_same_cases(tmp_path, monkeypatch, saved):
    monkeypatch.setattr(records, "BLOCK_BYTES", 4001)
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr(cases, "BATCH_ROWS", 40)
    (tmp_path / "cases").write_bytes(saved())
    parts = [part for _, part in cases.tables_in_parts(str(tmp_path / "cases"))]
    cleaned = [[cell.replace("’", "'") for cell in row[:6]] for row in MANY[1:]]
    assert [case for part in parts for case in part] == [
        Case(str(n), row[:4], row[4:]) for n, row in enumerate(cleaned, 1)
    ]
    assert max(map(len, parts)) <= 40


@pytest.mark.slow
def test_predict_prints_nothing_of_a_file_with_a_bad_row_far_down(tmp_path, monkeypatch, command, capsys, built):
    monkeypatch.setattr(cases, "BATCH_ROWS", 40)
    (tmp_path / "cases.csv").write_text(delimited([*MANY, MANY[1][:5]]))
    with pytest.raises(InputError, match="line 302: there is no ending 2"):
        command("predict", tmp_path / "cases.csv", "--store", built)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("way", SAVED)
def test_a_pass_over_a_file_opens_it_once(save, monkeypatch, way):
    opened, open_binary = [], files.open_binary
    monkeypatch.setattr(files, "open_binary", lambda url: opened.append(url) or open_binary(url))
    path = save(SAVED[way](CLOZE_TABLE))
    list(cases.tables_in_parts(path))
    assert opened == [path]
    cloze_table(path)
    assert opened == [path, path]


def test_a_late_object_may_have_more_endings_than_the_first_batch(save, monkeypatch):
    monkeypatch.setattr(cases, "BATCH_ROWS", 4)
    endings = [["A.", "B."]] * 9 + [["A.", "B.", "C."], ["D.", "E."]]
    path = save("\n".join(json.dumps({"context": "It ran.", "endings": each}) for each in endings))
    assert [case.endings for _, batch in cases.tables_in_parts(path) for case in batch] == endings


def test_unquoted_tabs_are_recognised_far_into_a_file(save, monkeypatch):
    monkeypatch.setattr(records, "QUOTING_SAMPLE", 1000)
    stories = [*[STORIES[1]] * 200, ['"Go," he said.', '"No."', *STORIES[1][2:]], STORIES[1]]
    assert read_stories(save("\n".join(map("\t".join, stories)))) == stories


def test_a_json_value_may_be_longer_than_a_block(save, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 16)
    assert read_stories(save(json.dumps(objects(STORY_TABLE), indent=1))) == STORIES


def test_an_archive_is_no_table(save):
    with pytest.raises(InputError, match="is an archive"):
        read_stories(save(zipped(a=delimited(STORY_TABLE))))
