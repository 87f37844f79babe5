"""`predict --explain`, and `predict -`."""

import csv
import gzip
import io
import json

import pytest

from common.errors import InputError
from model.api import StoryModel

STORY = ["Tom lost his keys.", "He looked everywhere."]
ENDINGS = ['Tom said "Café, please".', "He typed =1+1 @home \x1b[2J"]
JSON_LINE = json.dumps({"id": "=a", "context": STORY, "endings": ENDINGS}) + "\n"
CSV = "id,context,ending1,ending2\r\na,Zoë ran.,She won.,It slept.\r\n"
LONGEST = """
from storycloze import System

class Longest(System):
    def score(self, cases):
        return {"length": [[len(ending) for ending in case.endings] for case in cases]}
"""


@pytest.fixture
def predict(command, tmp_path, monkeypatch):
    """Runs `predict -` with these bytes as standard input."""
    monkeypatch.chdir(tmp_path)

    def predict(content, *options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return command("predict", "-", *options)

    return predict


@pytest.mark.parametrize("rule", ["pmi", "acc_norm"])
def test_explain_prints_a_row_for_each_word(predict, tiny_lm, rule):
    options = [f"--system=hf:{tiny_lm}", f"--rule={rule}"]
    (plain,) = csv.DictReader(io.StringIO(predict(JSON_LINE.encode(), *options).out))
    rows = list(csv.DictReader(io.StringIO(predict(JSON_LINE.encode(), *options, "--explain").out)))
    assert list(rows[0]) == ["id", "choice", "ending", "score", "position", "word", "contribution"]
    assert " ".join(row["word"] for row in rows) == rf"{ENDINGS[0]} (end) He typed '=1+1 '@home \x1b[2J (end)"
    for ending in "12":
        words = [row for row in rows if row["ending"] == ending]
        score = plain[f"score_{ending}"]
        assert {(row["id"], row["choice"], row["score"]) for row in words} == {("'=a", plain["choice"], score)}
        assert [int(row["position"]) for row in words] == list(range(1, len(words) + 1))
        assert sum(float(row["contribution"]) for row in words) == pytest.approx(float(score), abs=2e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--system=first"], "first cannot explain"),
        (["--system=mine", "--set=systems.mine.scorer=longest.py:Longest"], "mine cannot explain"),
        (["--system=first", "--submission"], "--explain and --submission"),
    ],
)
def test_explain_is_rejected_before_any_output(predict, capsys, tmp_path, monkeypatch, options, message):
    (tmp_path / "longest.py").write_text(LONGEST)
    monkeypatch.delattr(StoryModel, "score_cases")  # No time is spent on scoring first.
    with pytest.raises(InputError, match=message):
        predict(CSV.encode(), "--explain", *options)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "content",
    [CSV.encode("utf-8-sig"), CSV.encode("utf-16"), JSON_LINE.encode(), gzip.compress(CSV.encode())],
    ids=["bom", "utf-16", "jsonl", "gzip"],
)
def test_standard_input_is_read_as_a_file_is(predict, command, tmp_path, content):
    (tmp_path / "cases").write_bytes(content)
    by_path = command("predict", "cases", "--system=first")
    piped = predict(content, "--system=first")
    assert piped.out == by_path.out
    assert piped.err == by_path.err.replace("cases: ", "standard input: ")


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "^Standard input is empty"), ("\n", "^standard input is empty"), (f"{CSV}b,Hi.,,", "^standard input, .* 3")],
)
def test_an_error_names_standard_input(predict, content, message):
    with pytest.raises(InputError, match=message):
        predict(content.encode(), "--system=first")
