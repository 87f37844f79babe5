import csv
import gzip
import json
import random
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.comments import Comment

import storycloze
from common.cases import Case
from common.errors import InputError
from flows.audit.case_groups import CaseGroups
from flows.audit.command import cross_validate
from flows.audit.shortcuts import Shortcuts
from tests.helpers import REAL, build, dump, folder, needs_real_data, page, pending

WORDS = [a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in ("sk", "mp", "rn", "lt", "ng")]


def sentence(draw, words=7):
    return " ".join(draw.choices(WORDS, k=words)).capitalize() + "."


def made_up(size, giveaways=0.0, seed=0):
    """Rows with random words and answers. That share of the wrong endings start with "Alas"."""
    draw, rows = random.Random(seed), []
    for number in range(size):
        endings, answer = [sentence(draw), sentence(draw)], draw.randrange(2)
        if draw.random() < giveaways:
            endings[1 - answer] = f"Alas {sentence(draw, 6).lower()}"
        story = [sentence(draw) for _ in range(4)]
        rows.append({"id": f"c{number}", "context": story, "endings": endings, "label": answer})
    return rows


def figures(found):
    return {shortcut["name"]: shortcut for shortcut in found["shortcuts"]}


def significant(found):
    return {name for name, shortcut in figures(found).items() if shortcut["p"] < 0.05}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def test_a_giveaway_word_is_found_named_and_filtered_out(command):
    rows = made_up(500, giveaways=0.5)
    printed = command("audit", write_lines("cases.jsonl", rows), "--keep=kept.jsonl", "--json").out
    found = json.loads(printed)
    assert significant(found) == {"bow", "style", "endings-only"}
    assert figures(found)["endings-only"]["accuracy"] == pytest.approx(0.75, abs=0.06)
    assert (found["words"][0]["word"], found["words"][0]["right"]) == ("alas", 0)
    kept = [json.loads(line) for line in Path("kept.jsonl").read_text().splitlines()]
    assert kept == [row for row in rows if row in kept]
    assert 200 < len(kept) == found["kept"]["n"] < 330
    assert sum("Alas" in str(row) for row in kept) < 20
    assert figures(found["kept"])["endings-only"]["accuracy"] == pytest.approx(0.5, abs=0.07)
    assert storycloze.audit("kept.jsonl")["shortcuts"] == found["kept"]["shortcuts"]
    assert not Path("artifacts").exists()


@pytest.mark.parametrize("shortcut", ["position", "length", "story-overlap"])
def test_each_shortcut_sees_only_its_own_sign(shortcut):
    rows = made_up(200)
    for row in rows:
        if shortcut == "position":
            row["label"] = 0
        elif shortcut == "length":
            row["endings"][row["label"]] += " " + row["endings"][row["label"]]
        else:
            row["endings"][row["label"]] = row["context"][0]
    found = significant(storycloze.audit(rows))
    assert shortcut in found
    assert found & {"position", "length", "story-overlap"} == {shortcut}


@pytest.mark.slow
def test_random_answers_raise_false_alarms_at_no_more_than_the_stated_rate():
    draw, alarms = random.Random(0), 0
    cases = [Case(row["id"], row["context"], row["endings"]) for row in made_up(150, giveaways=0.5)]
    for _ in range(20):
        answers = [draw.randint(1, 2) for _ in cases]
        alarms += bool(cross_validate(Shortcuts(cases, answers, []), cases, answers).found)
    assert alarms <= 1


@pytest.mark.parametrize("shared", ["context", "endings"])
def test_cases_that_share_text_are_no_shortcut(shared):
    originals, rows = made_up(40), made_up(400, seed=1)
    for row, original in zip(rows, originals * 10, strict=True):
        row |= {shared: original[shared], "label": original["label"]}
        if shared == "context":
            row["endings"] = [f"{row['id']} {ending}" for ending in original["endings"]]
    assert not significant(storycloze.audit(rows))


def test_no_fold_trains_on_a_held_out_ending_even_if_they_chain_the_whole_set():
    cases = [Case(str(n), [f"Story {n}."], [f"End {n}.", f"End {n + 1}.", "None of these."]) for n in range(100)]
    splits = list(CaseGroups(cases, []).training_and_held_out(np.ones(100, bool), seed=0))
    assert (sum(held_out for _, held_out in splits) == 1).all()
    for training, held_out in splits:
        assert training.sum() > 40
        assert np.abs(np.flatnonzero(training)[:, None] - np.flatnonzero(held_out)).min() > 1


@pytest.mark.parametrize("size", [1, 3, 40])
def test_a_small_set_says_so(command, size):
    printed = command("audit", write_lines("cases.jsonl", made_up(size)), "--set=cloze.answers=0/1").out
    assert "too small to test" in printed


def test_bad_cases_are_listed_and_left_out():
    rows = made_up(30)
    flipped = {"endings": rows[0]["endings"][::-1], "label": 1 - rows[0]["label"]}
    rows += [
        rows[0] | flipped | {"id": "copy", "context": [text.upper() for text in rows[0]["context"]]},
        rows[1] | {"id": "near", "context": ["Well, " + rows[1]["context"][0], *rows[1]["context"][1:]]},
        rows[2] | {"id": "conflict", "label": 1 - rows[2]["label"]},
        rows[3] | {"id": "same story", "endings": ["Something else.", "And another."]},
    ]
    rows[4]["endings"][1] = rows[4]["endings"][0]
    rows[5]["endings"][0] = rows[6]["endings"][1] = ""
    found = storycloze.audit(write_lines("cases.jsonl", rows), keep="kept.jsonl")
    assert found["duplicates"] == [["c0", "copy"], ["c1", "near"], ["c2", "conflict"]]
    assert found["conflicts"] == [["c2", "conflict"]]
    assert (found["repeated_endings"], found["empty_endings"]) == (["c4"], ["c5", "c6"])
    gone = {row["id"] for row in rows} - {case.id for case in storycloze.read_cases("kept.jsonl")}
    assert gone == {"copy", "near", "conflict", "c2", "c4", "c5", "c6"}
    with pytest.raises(InputError, match="no ending 1"):
        storycloze.compare("cases.jsonl", ["first"])


def test_labels_are_doubted_where_all_entries_are_sure_of_another():
    rows = made_up(20)

    def entry(margins):
        leads = [margins.get(row["id"], 3) * (1 - 2 * row["label"]) for row in rows]
        return [{"id": row["id"], "score_1": lead, "score_2": 0} for row, lead in zip(rows, leads, strict=True)]

    entries = [entry({"c1": -2, "c2": -9, "c3": -0.1, "c4": -9}), entry({"c1": -2, "c2": -9, "c3": -0.1})]
    found = storycloze.audit(rows, entries)
    assert found["doubtful"] == ["c2", "c1"]
    assert [row["accuracy"] for row in found["entries"]] == [0.8, 0.85]


def test_overlaps_are_found_in_every_kind_of_file(monkeypatch):
    monkeypatch.setattr("flows.audit.file_text.WINDOW_CHARACTERS", 2500)
    rows, draw = made_up(8), random.Random(5)
    stories = [" ".join(row["context"]) for row in rows]
    Path("corpus").mkdir()
    wrapped = [*(sentence(draw) for _ in range(68)), *stories[0].upper().split()]
    Path("corpus/book.txt").write_text("\r\n".join(wrapped), "utf-16")
    Path("corpus/news.jsonl.gz").write_bytes(gzip.compress(json.dumps({"title": "Late", "body": stories[1]}).encode()))
    Path("corpus/wiki.xml").write_bytes(dump(page(f"''{stories[2]}''", "An article")))
    Path("corpus/page.html").write_text(f"<html><table><td><b>{stories[5]}</b></td></table></html>")
    pq.write_table(pa.table({"text": ["Other.", *rows[3]["context"]]}), "corpus/sentences.parquet")
    with zipfile.ZipFile("corpus/old.zip", "w") as archive:
        archive.writestr("set.csv", f"id,story,ending1,ending2\nx9,{stories[4]},Yes.,No.")
    found = storycloze.audit(write_lines("corpus/cases.jsonl", rows), against="corpus")["overlaps"]
    assert [(row["id"], row["file"].rpartition("/")[2], row["document"]) for row in found] == [
        ("c0", "book.txt", "line 69"),
        ("c1", "news.jsonl.gz", "Late"),
        ("c2", "wiki.xml", "An article"),
        ("c3", "sentences.parquet", "row 2"),
        ("c4", "old.zip:set.csv", "x9"),
        ("c5", "page.html", "line 1"),
    ]


def test_doubtful_labels_are_listed_and_kept(command):
    rows, draw = made_up(60), random.Random(1)
    guesses = write_lines("guesses.jsonl", [{"id": row["id"], "choice": draw.choice("AB")} for row in rows])
    printed = command("audit", write_lines("cases.jsonl", rows), "--with", guesses, "--keep=kept.jsonl").out
    assert "A doubtful label" in printed
    assert Path("kept.jsonl").read_text() == Path("cases.jsonl").read_text()


def test_a_set_whose_right_ending_is_always_first_is_not_filtered_by_position():
    rows = [row | {"label": 0} for row in made_up(150)]
    assert storycloze.audit(rows, keep="kept.jsonl")["kept"]["n"] > 120


def write_arrow(path, table, writer=pa.ipc.new_stream):
    with writer(path, table.schema) as stream:
        stream.write_table(table)


def test_text_is_found_wherever_a_file_keeps_it():
    rows = made_up(14)
    stories = [" ".join(row["context"]) for row in rows]
    Path("corpus/saved/train").mkdir(parents=True)
    workbook = openpyxl.Workbook()
    for _ in range(5):
        workbook.active.append(["The longest sheet."])
    workbook.create_sheet("Notes").append([stories[0]])
    workbook.active["A1"].comment = Comment(stories[1], "Al")
    workbook.save("corpus/book.xlsx")
    marked_up = escape(stories[4].replace(" ", " <b>"))
    Path("corpus/feed.xml").write_text(
        f'<?xml version="1.0"?>\n<feed><item note="a > b" text="{stories[2]}"/>\n'
        f'<item><![CDATA[a <b and {stories[3]} > c]]></item>\n<row Body="{marked_up}"/></feed>'
    )
    linked = stories[5].replace(" ", ' <a href="other words">')
    Path("corpus/page.html").write_text(f"<html><p>{linked}</p><img alt='{stories[6]}'></html>")
    pq.write_table(pa.table({"body": [stories[7].encode()]}), "corpus/bytes.parquet")
    write_arrow("corpus/saved/train/data-00000-of-00001.arrow", pa.table({"text": [stories[8] + " So on." * 99999]}))
    write_arrow("corpus/table.feather", pa.table({"turns": [[{"text": stories[9]}]]}), pa.ipc.new_file)
    Path("corpus/keys.json").write_text(json.dumps([{"scores": {stories[10]: 1}}]))
    Path("corpus/README.md").write_text(f"An example: {stories[11]}")
    Path("corpus/titled.csv").write_text(f"{stories[12]}\nid,text\n1,Other words.\n")
    Path("corpus/scan.xml").write_text(f"<book><page>{stories[13]}</page></book>")
    found = storycloze.audit(rows, against="corpus")
    assert [row["id"] for row in found["overlaps"]] == [row["id"] for row in rows]
    assert found["overlaps"][0]["document"] == "sheet Notes, row 1"
    assert (found["overlap_checked"], found["unsearched"]) == (True, [])


def test_all_the_text_of_an_epub_is_searched():
    rows = made_up(3)
    with zipfile.ZipFile("book.epub", "w") as book:
        book.writestr("META-INF/container.xml", "<container/>")
        book.writestr("cover.png", bytes(100))
        book.writestr("notes.xhtml", f"<html><table><td>{' '.join(rows[1]['context'])}</td></table></html>")
    found = storycloze.audit(rows, against="book.epub")
    assert ([row["id"] for row in found["overlaps"]], found["unsearched"]) == (["c1"], [])


def test_what_was_not_searched_is_in_the_verdict_the_json_and_the_page(command, tmp_path):
    Path("corpus/model").mkdir(parents=True)
    Path("corpus/model/system.json").write_text("{}")
    Path("corpus/paper.pdf").write_bytes(b"%PDF-1.7\n")
    Path("corpus/letter.rtf").write_text(r"{\rtf1 Dear Al.}")
    Path("corpus/wiki.xml").write_bytes(dump(page("Some other text is here.")))
    pq.write_table(pa.table({"text": ["Other words."], "image": [b"\x89PNG"]}), "corpus/pictures.parquet")
    pq.write_table(pa.table({"input_ids": [[1, 2, 3]]}), "corpus/tokens.parquet")
    names = ["letter.rtf", "model", "paper.pdf", "pictures.parquet", "tokens.parquet", "wiki.xml"]
    cases = write_lines("cases.jsonl", made_up(5))
    unsearched = json.loads(command("audit", cases, "--against=corpus", "--json").out)["unsearched"]
    assert [Path(row["file"]).name for row in unsearched] == names
    assert "image" in unsearched[3]["reason"]
    printed = command("audit", cases, "--against=corpus", "--html=audit.html").out
    assert "No case was found in the text that was searched.\nNot searched: letter.rtf (" in printed
    html = Path("audit.html").read_text()
    assert all(f">{name}<" in html for name in names)
    assert str(tmp_path) not in html

    printed = command("audit", cases, "--against=corpus/paper.pdf").out
    assert "Overlap was not checked" in printed
    assert "No case was found" not in printed
    assert not storycloze.audit(cases, against="corpus/paper.pdf")["overlap_checked"]


def test_the_verdict_says_what_was_not_checked(command):
    rows = made_up(5)
    printed = command("audit", write_lines("cases.jsonl", rows)).out
    assert "Labels were not checked" in printed
    assert "Overlap was not checked" in printed
    assert [storycloze.audit(rows)[key] for key in ("labels_checked", "overlap_checked")] == [False, False]
    Path("other.txt").write_text("Other words.")
    guesses = write_lines("guesses.jsonl", [{"id": row["id"], "choice": "A"} for row in rows])
    assert "not checked" not in command("audit", "cases.jsonl", "--with", guesses, "--against=other.txt").out


def save_table(name, rows):
    flat = [["id", "story", "A", "B", "label", "remark"]]
    flat += [[row["id"], " ".join(row["context"]), *row["endings"], row["label"], "=1+1,\né"] for row in rows]
    if name.endswith(".csv"):
        with open(name, "w", encoding="cp1252", newline="") as file:
            csv.writer(file, delimiter=";").writerows(flat)
    elif name.endswith(".xlsx"):
        workbook = openpyxl.Workbook()
        for number, cells in enumerate(flat, 1):
            workbook.active.append(cells)
            workbook.active.cell(number, 6).data_type = "s"
        workbook.save(name)
    elif name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(rows, indent=1))
    elif name.endswith(".xml"):
        item = '<item id="{id}" asks-for="cause" most-plausible-alternative="1"><p>{}</p><a1>{}</a1><a2>{}</a2></item>'
        items = (item.format(row["context"][0], *row["endings"], **row) for row in rows)
        Path(name).write_text("\n".join(["<copa-corpus>", *items, "</copa-corpus>"]))
    else:
        write_lines(name, [{key: row[key] for key in ("id", "context", "endings")} for row in rows])
        Path(name.replace(".jsonl", "-labels.lst")).write_text("".join(f"{row['label']}\n" for row in rows))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".json", ".xml", ".jsonl"])
def test_the_kept_file_has_the_layout_of_the_set(suffix):
    rows = made_up(6)
    save_table(f"cases{suffix}", [*rows[:3], rows[1] | {"id": "copy"}, *rows[3:]])
    save_table(f"expected{suffix}", rows)
    storycloze.audit(f"cases{suffix}", keep=f"kept{suffix}")
    kept, expected = (storycloze.read_cases(name + suffix) for name in ("kept", "expected"))
    assert (kept, kept.answers) == (expected, expected.answers)
    if suffix in (".csv", ".jsonl"):
        assert Path(f"kept{suffix}").read_bytes() == Path(f"expected{suffix}").read_bytes()
    if suffix == ".xlsx":
        assert openpyxl.load_workbook("kept.xlsx").active["F2"].data_type == "s"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--keep=cases.jsonl", "would overwrite"),
        ("--keep=kept.csv", "writes JSON, the format of the set"),
        ("--html=cases.jsonl", "`audit` did not write"),
        ("--against=absent", "does not exist"),
        ("--with=absent.csv", "does not exist"),
        ("--id-column=key", "has no column key"),
    ],
)
def test_refusals(command, option, message):
    with pytest.raises(InputError, match=message):
        command("audit", write_lines("cases.jsonl", made_up(5)), option)


def test_a_report_finds_a_set_in_its_training_text(store, data):
    with open(data / "rocstories/stories.csv") as file:
        story = [cell for name, cell in next(csv.DictReader(file)).items() if name.startswith("sentence")]
    rows = made_up(4)
    rows[2]["context"] = story[:4]
    options = {"set": [f"sets.mine.path={Path(write_lines('mine.jsonl', rows)).absolute()}"]}
    assert not {"pairs", "pretrain", "finetune", "fit-bow"} & pending(store, **options).keys()
    assert "finetune" in pending(store, set=[*options["set"], "sets.mine.hold_out=true"])
    build(store, **options)
    report = folder(store, "report", **options)
    clean = {row["split"]: row.get("clean_n") for row in json.loads((report / "metrics.json").read_text())}
    assert clean == {"validation": None, "test": None, "mine": 3}
    assert "1 of the 4 cases of mine</a> occur in the training text" in (report / "report.html").read_text()


@pytest.mark.slow
@needs_real_data
def test_the_story_cloze_test_is_solved_from_its_endings():
    found = storycloze.audit(next((REAL / "real/cloze").glob("*val*")))
    assert 0.69 < figures(found)["endings-only"]["accuracy"] < 0.73
    assert "hated" in [word["word"] for word in found["words"][:5]]
