"""The page, in a real browser."""

import base64
import hashlib
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from flows.api import audit, compare
from flows.config.data_folder import SAMPLE
from flows.config.load import load_settings
from flows.report import plots
from flows.report.formats import as_latex
from tests.helpers import build, folder, pending

pytestmark = [pytest.mark.xdist_group("page"), pytest.mark.usefixtures("module_in_process")]
TRAP = "<img src=x onerror=alert(1)>|"


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """`good` is wrong on the first 10 of 100 cases, with margins that grow. `fair` is wrong on cases 5 to 39."""
    place = tmp_path_factory.mktemp("compared")
    pets = ["cat", "caterpillar", "black dog", "dog in black"]
    cases = [
        {"id": f"c-{n}", "story": f"Zoë had a {pets[n % 4]}.", "endings": ["Yes.", "No."], "answer": "Yes."}
        for n in range(100)
    ]
    (place / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    good = [f"c-{n},{(n + 1) * (1 if n >= 10 else -1)},0" for n in range(100)]
    (place / "good.csv").write_text("\n".join(["id,score_1,score_2", *good]))
    for name, wrong in (("fair", range(5, 40)), (TRAP, range(3, 40))):
        (place / f"{name}.csv").write_text("\n".join(f"c-{n},{1 + (n in wrong)}" for n in range(100)))
    entries = [place / f"{name}.csv" for name in ("good", "fair", TRAP)]
    compare(place / "cases.jsonl", entries, html=place / "page.html")
    return place / "page.html"


def shown_ids(page):
    return [line.split()[1] for line in page.locator("#cases summary small").all_inner_texts()]


@pytest.mark.slow
def test_it_leads_with_the_best_system_and_tests_any_two(compared, browse):
    page = browse(compared)
    findings = page.inner_text("#findings")
    assert "good picks the right ending in 90.0%" in findings
    assert "good leads fair by 25.0 points, which is significant (p < 0.001; " in findings
    assert "scoring rules: highest score for good, given choices for fair" in findings
    page.select_option("#pair-a", TRAP)
    assert all(text in page.inner_text("#pair") for text in ("-2.0 points", "Not significant", "minimum detectable"))
    page.click("#pair a:has-text('wrong on 2')")
    page.wait_for_function("() => byId('found').textContent == '2 of 100 cases'")
    assert shown_ids(page) == ["c-3", "c-4"]


@pytest.mark.parametrize(
    ("query", "count"),
    [("cat", 25), ("ZOË CAT", 25), ("at", 0), ("black dog", 50), ('"black dog"', 25), ("c-1", 1), ("(", 0)],
)
@pytest.mark.slow
def test_search_matches_words_and_ids(compared, browse, query, count):
    page = browse(compared)
    page.fill("#search", query)
    assert page.inner_text("#found") == f"{count} of 100 cases"


@pytest.mark.slow
def test_a_filter_and_a_case_have_links_and_back_works(compared, browse):
    page = browse(compared)
    page.select_option("#filter", "disagree")
    page.select_option("#sort", "widest")
    assert (page.inner_text("#found"), shown_ids(page)[:2]) == ("35 of 100 cases", ["c-39", "c-38"])
    filtered = page.get_attribute("#filter-link", "href")
    page.click("#cases summary")
    page.click("text=Link to case c-39")
    page.wait_for_selector("text=Show all cases")
    one_case = f"#{page.url.partition('#')[2]}"
    for found in ("35 of 100 cases", "35 of 100 cases", "100 of 100 cases"):
        page.go_back()
        assert page.inner_text("#found") == found
    page.go_forward()
    page.click("nav >> text=Cases")
    assert "filter=disagree" in page.url
    page.go_back()
    page.go_back()
    assert page.input_value("#sort") == page.input_value("#filter") == ""
    assert shown_ids(browse(compared, filtered))[:2] == ["c-39", "c-38"]
    page = browse(compared, one_case)
    assert page.inner_text("#cases .scores tbody tr").split() == [
        "good",
        "1,",
        "right",
        "40",
        "0",
        "40",
        "highest",
        "score",
    ]
    assert page.evaluate("scrollY") > 0


def test_choosing_another_system_keeps_the_filter(compared, browse):
    page = browse(compared)
    page.select_option("#filter", "wrong")
    page.select_option("#other", TRAP)
    assert (page.input_value("#filter"), page.inner_text("#found")) == ("wrong", "10 of 100 cases")
    assert f"{TRAP} chose" in page.inner_text("#cases summary small")
    page.select_option("#system", "fair")
    assert (page.input_value("#filter"), page.inner_text("#found")) == ("wrong", "35 of 100 cases")
    page.select_option("#filter", "")
    page.select_option("#other", "good")
    assert page.input_value("#filter") == "disagree"


def test_search_finds_contractions_and_punctuation(browse, tmp_path):
    stories = ["Al didn't go.", "Al won!", "Al, a well-known cook, left.", "Al CAN'T sing.", 'Al said "no".']
    cases = [{"story": story, "endings": ["Yes.", "No."], "answer": "Yes."} for story in stories]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    (tmp_path / "mine.csv").write_text("\n".join(f"{number},2" for number in range(1, 6)))
    compare(tmp_path / "cases.json", [tmp_path / "mine.csv"], html=tmp_path / "page.html")
    page = browse(tmp_path / "page.html")
    for query, ids, marks in [
        ("n't", ["1", "4"], ["n't", "N'T"]),
        ("didn’t", ["1"], ["didn't"]),
        ("!", ["2"], ["!"]),
        (",", ["3"], [",", ","]),
        ('"well known"', ["3"], ["well-known"]),
        ('"', ["5"], ['"', '"']),
    ]:
        page.fill("#search", query)
        assert (shown_ids(page), page.locator("#cases summary mark").all_inner_texts()) == (ids, marks)


@pytest.mark.parametrize("gains", [(-0.0006, 0.0004), (-0.00012, -0.00011), (1_000, 900_000)])
def test_an_axis_label_keeps_its_sign_and_decimal_point(browse, tmp_path, gains):
    image = plots.overlaid_curves("context_gain", [plots.Curve(dict(enumerate(gains)), system=0)], systems=1)
    (tmp_path / "plot.svg").write_bytes(base64.b64decode(image.partition(",")[2]))
    labels = browse(tmp_path / "plot.svg").locator("[id^=ytick] text").all()
    assert len(labels) >= 2
    assert min(label.bounding_box()["x"] for label in labels) >= 0


def test_an_address_of_what_the_page_lacks_shows_all_cases(compared, browse):
    page = browse(compared, "#set=x&system=x&filter=x&sort=x&pair-a=x&at=x")
    assert page.inner_text("#found") == "100 of 100 cases"


@pytest.mark.slow
def test_by_keyboard_show_more_keeps_open_cases_open(compared, browse):
    page = browse(compared)
    page.locator("#cases summary").nth(1).press("Enter")
    page.press("#more", "Enter")
    assert len(shown_ids(page)) == 40
    assert page.locator("#cases > details[open] summary small").inner_text().startswith("Case c-1 ")
    assert "Case c-20 " in page.evaluate("document.activeElement.textContent")


def test_a_name_stays_text_in_the_page_and_in_what_is_copied(compared, browse):
    page = browse(compared)
    assert page.locator("img").count() == 0
    assert r"| \<img src=x onerror=alert(1)>\| |" in page.locator("textarea").first.input_value()
    assert f"{TRAP}.csv" in shlex.split(page.inner_text("#command"))
    assert str(compared.parent) not in compared.read_text()


def test_it_fits_a_phone_and_is_dark_only_on_a_dark_screen(compared, browse):
    page = browse(compared, "#case=c-1")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    backgrounds = []
    for media in ("screen", "print"):
        page.emulate_media(media=media, color_scheme="dark")
        backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == ["rgb(20, 24, 28)", "rgb(255, 255, 255)"]


def test_a_report_gives_its_findings_and_the_command_that_repeats_it(store, browse, tmp_path):
    config = tmp_path / "mine.toml"
    config.write_text(
        '[systems.plain]\nabout = " It\'s \\"first\\"; $(true) "\nlike = "first"\n[systems.cai.options]\nseed = 3\n'
    )
    options = {"config": str(config), "set": ["report.systems=hlstm,plain,bow"]}
    build(store, **options)
    page = browse(folder(store, "report", **options) / "report.html")
    without_labels, supervised = page.locator(".finding").all_inner_texts()
    assert "Trained without cloze labels: the best of 2 systems" in without_labels
    assert "Given another case's story" in without_labels
    assert all(text in supervised for text in ("Supervised: the only system", "bow picks"))

    _, _, stage, _, _, _, preset, *rest = shlex.split(page.inner_text("#command").replace("\\\n", ""))
    assert (stage, preset, set(rest[::2])) == ("report", "demo", {"--set"})
    assert pending(store, stage, set=rest[1::2]) == {}
    repeated = load_settings(preset, None, rest[1::2])
    assert (repeated["systems.plain.about"], repeated["systems.cai.options"]) == (
        ' It\'s "first"; $(true) ',
        {"seed": 3},
    )
    assert "network.hidden\t16" in page.inner_text("#changed")
    with open(f"{SAMPLE}/books/the-ferry.txt", "rb") as book:
        assert hashlib.file_digest(book, "sha256").hexdigest() in page.inner_text("#inputs")

    page.select_option("#pair-set", "validation")
    assert "Corrected p" in page.inner_text("#pair")
    page.select_option("#set", "validation")
    page.locator("#cases summary").last.click()
    assert "attention on sentence 4" in page.inner_text("#cases")


def test_a_report_explains_its_terms_and_says_how_each_p_value_is_corrected(store, browse):
    options = {"set": ["report.systems=hlstm,first,bow,embedding"]}
    build(store, **options)
    page = browse(folder(store, "report", **options) / "report.html")
    assert "The main model is hlstm" in page.inner_text("#introduction")
    assert "Unsupervised Story Comprehension with Hierarchical Encoder-Decoder" in page.inner_text("#introduction")
    findings = page.inner_text("#findings")
    assert "hierarchical LSTM encoder-decoder" in findings
    assert "Pointwise mutual information" in findings
    assert "A pair is one training example: a target sentence" in page.inner_text("main")
    dropped = page.locator(".outcome:has-text('dropped:') small").all_inner_texts()
    assert dropped
    assert all(dropped)

    # Four systems have six comparisons, but only four gains from the story.
    assert page.locator("#story-use tbody tr").count() == 4
    between_systems, gains = page.inner_text("#findings .corrections").split("(Holm's method).")
    assert "between two systems is corrected for all 6 pairs of systems" in between_systems
    assert "gain from the story is corrected separately, for the 4 systems" in gains


def test_no_answer_is_wrong_and_a_copy_of_the_right_ending_is_right(browse, tmp_path):
    case = {"story": "It ran.", "endings": ["Yes.", "No.", "Yes."], "label": 3}
    (tmp_path / "cases.json").write_text(json.dumps([case] * 3))
    (tmp_path / "mine.csv").write_text("id,choice\n1,1\n2,\n3,3")
    compare(tmp_path / "cases.json", [tmp_path / "mine.csv"], html=tmp_path / "page.html")
    page = browse(tmp_path / "page.html", "#filter=wrong")
    assert page.locator("#cases summary small").all_inner_texts() == ["Case 2 · mine chose nothing, wrong"]


def test_search_marks_what_it_matched_and_a_link_works_twice(compared, browse):
    page = browse(compared)
    page.fill("#search", '"black dog" no')
    assert page.locator("#cases summary").first.locator("mark").all_inner_texts() == ["black dog", "No"]
    for _ in range(2):
        page.click("#pair a >> nth=0")
        assert abs(page.locator("#browser").bounding_box()["y"]) < 5
    page.select_option("#filter", "other-only")
    assert shown_ids(page) == [f"c-{n}" for n in range(5)]


def test_the_page_of_an_audit_links_to_its_flagged_cases(compared, browse, tmp_path):
    audit(compared.parent / "cases.jsonl", [compared.parent / "fair.csv"], html=tmp_path / "audit.html")
    page = browse(tmp_path / "audit.html")
    assert "A doubtful label: 35 cases" in page.inner_text("#findings")
    page.click("a:text('A doubtful label')")
    assert (page.inner_text("#found"), shown_ids(page)[0]) == ("35 of 100 cases", "c-5")
    for link, case_id in (("#findings a:text-is('c-6')", "c-6"), ("#doubtful a:text-is('c-20')", "c-20")):
        page.click(link)
        assert shown_ids(page) == [case_id]
    assert all(page.locator("#shortcuts tbody small").all_inner_texts())


def test_a_giveaway_word_links_to_the_cases_that_were_counted_for_it(browse, tmp_path):
    """Every story has "n't", and so do 40 of the 60 wrong endings."""
    cases = []
    for number in range(60):
        wrong = f"Al{number} didn't swim." if number < 40 else f"Al{number} would swim."
        story = f"Al{number} wasn't at pool{number}."
        cases.append({"id": f"c-{number}", "story": story, "endings": [f"Al{number} did swim.", wrong], "label": 0})
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    audit(tmp_path / "cases.json", html=tmp_path / "audit.html")
    for section in ("#findings", "#words"):
        page = browse(tmp_path / "audit.html")
        page.locator(section).get_by_role("link", name="n't", exact=True).click()
        assert page.inner_text("#found") == "40 of 60 cases"
    assert "| n't | 40 |" in page.locator("#giveaways ~ .copy textarea").first.input_value()


def test_a_stranger_can_follow_the_page_in_a_clean_folder(store, data, browse, command, tmp_path, monkeypatch):
    shutil.move(data / "books", tmp_path / "my shelf")
    case = {
        "obs1": "Al dug a hole.",
        "obs2": "He slept well.",
        "hyp1": "It was tiring.",
        "hyp2": "It sang.",
        "label": 1,
    }
    (tmp_path / "abductive.json").write_text(json.dumps(case))
    own = [f"data.books={tmp_path}/my shelf", f"sets.mine.path={tmp_path}/abductive.json", "sets.mine.source=Al"]
    build(store, data=data, set=own)
    report = folder(store, "report", data=data, set=own)
    assert str(tmp_path) not in (report / "report.html").read_text()
    page = browse(report / "report.html", "#set=mine&case=1")
    assert "make -C storycloze-src install" in page.inner_text("#install")
    assert page.locator("nav a").all_inner_texts() == page.locator("h2").all_inner_texts()
    assert "parameters, hidden size 16" in page.inner_text("#published")

    def rows(table):
        return [row.split("\t") for row in page.locator(f"#{table} tbody tr").all_inner_texts()]

    scores = page.locator("#cases .scores tbody td").all_inner_texts()[1:3]
    totals = page.locator("#cases .total").all_inner_texts()
    assert list(map(float, totals)) == pytest.approx(list(map(float, scores)), abs=0.02)
    assert page.inner_text(".tokens tr").split()[2:-1] == "It was tiring. He slept well. (end)".split()

    assert ["data/mine/", "mine", "1", "Al"] in rows("layout")
    folders = {role: place for place, role, *_ in rows("layout")}
    originals = [path for path in tmp_path.rglob("*") if path.is_file() and store not in path.parents]
    by_digest = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in originals}
    (tmp_path / "clean").mkdir()
    monkeypatch.chdir(tmp_path / "clean")
    for role, name, _, digest in rows("inputs"):
        Path(folders[role]).mkdir(parents=True, exist_ok=True)
        shutil.copy(by_digest[digest], Path(folders[role], name))
    _, _, *arguments = shlex.split(page.inner_text("#command").replace("\\\n", ""))
    # The same keys give the same results, with no need to train again.
    statuses = json.loads(command("status", *arguments, f"--store={store}", "--json").out)
    assert {status["state"] for status in statuses} == {"cached"}


def test_a_bar_of_the_funnel_opens_its_examples_as_text(store, data, browse):
    book = data / "books" / "the-ferry.txt"
    book.write_text(f"All rights reserved. {TRAP}\n\n{book.read_text()}")
    build(store, data=data)
    page = browse(folder(store, "report", data=data) / "report.html")
    dropped = page.locator(".funnel details", has_text="onerror")
    assert not dropped.locator("li").first.is_visible()
    dropped.locator("summary").click()
    assert "File: the-ferry.txt" in dropped.inner_text()
    assert TRAP in dropped.inner_text()
    assert page.locator(".funnel img").count() == 0


def test_systems_share_the_training_plots_and_the_legend_highlights_one(store, browse):
    options = {"set": ["report.systems=hlstm,scratch"]}
    build(store, **options)
    page = browse(folder(store, "report", **options) / "report.html")
    assert page.locator(".curves img").count() <= 2 * len(plots.CURVE_TITLES)
    finetuning = page.locator(".curves").last
    plot = finetuning.locator("img").first
    pictures = []
    for name in ("hlstm", "scratch", "scratch"):
        finetuning.get_by_role("button", name=name).click()
        plot.evaluate("image => image.decode()")
        pictures.append(plot.screenshot())
    assert len(set(pictures)) == 3


def test_a_report_is_legible_on_a_phone(built, browse):
    page = browse(folder(built, "report") / "report.html")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert max(bar.bounding_box()["width"] for bar in page.locator(".bar").all()) > 250
    assert page.locator(".chart .axis text").count() >= 2
    plot = page.locator(".plots img").first
    assert plot.bounding_box()["width"] > plot.evaluate("image => image.naturalWidth") - 1
    name = page.locator("#unsupervised td").first
    left = name.bounding_box()["x"]
    assert page.locator("#unsupervised").evaluate(
        "table => { table.parentNode.scrollLeft = 99; return table.parentNode.scrollLeft }"
    )
    assert name.bounding_box()["x"] == left


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_table_compiles(tmp_path):
    table = as_latex([{"[a]": "*1 & 2% #_{}~^\\ <é>", "95% interval": "1.0 (0.5–1.5) $"}] * 2)
    (tmp_path / "table.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "table.pdf").stat().st_size
