import json
from pathlib import Path

import pytest

from common.errors import InputError
from flows.api import compare
from flows.config.data_folder import SAMPLE
from tests.helpers import folder, storycloze

TEST_SET = f"{SAMPLE}/cloze/test.csv"


@pytest.fixture
def hundred(tmp_path, monkeypatch):
    """Cases, and three files that are wrong on the first 10, 30 and 33 of them."""
    monkeypatch.chdir(tmp_path)
    cases = [{"id": f"c{n}", "story": "It ran.", "endings": ["Yes.", "No."], "label": n % 2} for n in range(100)]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    for name, wrong in (("good", 10), ("fair", 30), ("poor", 33)):
        rows = [f"c{n},{1 + (n + (n < wrong)) % 2}" for n in reversed(range(100))]
        Path(f"{name}.csv").write_text("\n".join(["id,choice", *rows]))
    return ["cases.jsonl", "good.csv", "fair.csv", "poor.csv"]


@pytest.mark.slow
def test_files_are_compared_with_no_store(hundred, command):
    found = json.loads(storycloze("compare", *hundred, "--json").stdout)
    assert found == compare(hundred[0], hundred[1:])
    assert [(row["name"], row["n"], row["accuracy"], row["supervised"]) for row in found["systems"]] == [
        ("good", 100, 0.9, None),
        ("fair", 100, 0.7, None),
        ("poor", 100, 0.67, None),
    ]
    assert [(row["a"], row["b"], row["difference"], row["p"]) for row in found["comparisons"]] == [
        ("good", "fair", pytest.approx(0.2), pytest.approx(2 * 2 / 2**20)),
        ("good", "poor", pytest.approx(0.23), pytest.approx(3 * 2 / 2**23)),
        ("fair", "poor", pytest.approx(0.03), pytest.approx(2 / 2**3)),
    ]
    printed = command("compare", *hundred).out
    assert all(
        text in printed
        for text in ("90.0 (82.6–94.5)", "good is better", "minimum detectable difference is 6.6 points")
    )
    assert sorted(path.name for path in Path().iterdir()) == sorted(hundred)


@pytest.mark.slow
def test_a_missing_id_exits_2_and_is_named(hundred):
    Path("fair.csv").write_text(Path("fair.csv").read_text().replace("c17,", "c170,"))
    message = storycloze("compare", *hundred, "--html=page.html", status=2).stderr
    assert "fair.csv has no row for the id 'c17'; it has the id 'c170', which no case has" in message
    assert not Path("page.html").exists()


def test_a_system_its_folder_and_its_predictions_agree(built, command, tmp_path):
    (tmp_path / "predicted.csv").write_text(command("predict", TEST_SET, "--system=bow", f"--store={built}").out)
    stored = folder(built, "evaluate-bow") / "predictions.parquet"
    found = compare(TEST_SET, ["bow", folder(built, "fit-bow"), tmp_path / "predicted.csv", stored], store=built)
    assert [row["supervised"] for row in found["systems"]] == [True, True, None, True]
    assert len({row["name"] for row in found["systems"]}) == 4
    assert [(row["only_a"], row["only_b"], row["p"]) for row in found["comparisons"]] == [(0, 0, 1)] * 6


def test_blanks_repeated_endings_and_control_characters(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [{"id": f"\x1b[2J{n}", "story": "It ran.", "endings": ["Yes.", "No.", "Yes."]} for n in range(4)]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    Path("key.txt").write_text("3\n3\n3\n3\n")
    Path("metrics.json").write_text('{"accuracy": 0.5}')
    rows = [
        {"model": name, "id": case["id"], "pred": choice}
        for name in ("a\x1b]0;x\x07", "b")
        for case, choice in zip(cases, [1, 3, 2, None], strict=True)
    ]
    Path("mine.json").write_text(json.dumps(rows))
    found = compare("cases.jsonl", ["mine.json"], answers="key.txt")["systems"]
    assert [(row["accuracy"], row["unanswered"], row["rule"]) for row in found] == [(0.5, 1, "given choices")] * 2
    for _ in range(2):  # Its own page is replaced.
        printed = command("compare", "cases.jsonl", "mine.json", "--answers=key.txt", "--html=page.html")
    assert "no answer in 1 of 4 cases" in printed.err
    predicted = command("predict", "cases.jsonl", "--system=first")
    assert "".join([*printed, *predicted]).replace("\n", "").isprintable()
    Path("own.csv").write_text(predicted.out)
    assert compare("cases.jsonl", ["own.csv"], answers="key.txt")["systems"][0]["accuracy"] == 1


def test_a_supervised_system_is_cross_validated_on_the_cases_that_it_was_fitted_on(built, command, data, tmp_path):
    command("export", "bow", tmp_path / "bow", f"--store={built}")
    entries = [tmp_path / "bow", folder(built, "evaluate-bow") / "predictions.parquet"]
    found = compare(data / "cloze/validation.csv", entries, html=tmp_path / "page.html")
    assert [(row["only_a"], row["only_b"]) for row in found["comparisons"]] == [(0, 0)]
    header, first, *_ = (data / "cloze/validation.csv").read_text().splitlines()
    (tmp_path / "altered.csv").write_text(f"{header}\n{first[:-3]} again.{first[-2:]}")
    with pytest.raises(InputError, match="was fitted on the stories of 1 of these cases"):
        compare(tmp_path / "altered.csv", entries[:1])


def test_ties_are_counted(hundred, command):
    Path("tied.csv").write_text("\n".join(["id,p1,p2", *(f"c{n},0,{int(n >= 2)}" for n in range(100))]))
    assert "2 of 100 cases tied" in command("compare", hundred[0], "tied.csv").err


def test_a_verdict_names_its_rule(built, command):
    entries = [TEST_SET, folder(built, "finetune"), folder(built, "fit-bow")]
    for options, rule in (([], "pmi"), (["--rule=sum"], "sum")):
        printed = command("compare", *entries, *options).out
        assert f"({rule})" in printed
        assert "(score)" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cases.jsonl", "good.csv", "absent.csv"], "absent.csv does not exist"),
        (["cases.jsonl", "good.csv", "frist"], "Did you mean first"),
        (["absent.csv", "good.csv"], "absent.csv does not exist"),
        (["good.csv", "cases.jsonl"], "cannot identify the story and ending columns"),
        (["cases.jsonl", "good.csv", "--html=./good.csv"], "would overwrite"),
        (["cases.jsonl", "--html", "fair.csv", "good.csv"], "would overwrite a file that `compare` did not write"),
        (["cases.jsonl", "good.csv", "--rule=pmi"], "No entry has the rule 'pmi'"),
        (["unlabelled.json", "first"], "has no answers"),
    ],
)
def test_refusals(hundred, command, arguments, message):
    Path("unlabelled.json").write_text('{"story": "It ran.", "endings": ["Yes.", "No."]}')
    with pytest.raises(InputError, match=message):
        command("compare", *arguments)
