import json
import random

from benchmarks import blind
from benchmarks.measuring import medians
from benchmarks.planted import planted_corpus
from common.cases import Case
from tests.helpers import invented_sentences


def test_each_figure_is_the_median_of_its_runs():
    runs = [{"ratios": {"a": a, "b": b}} for a, b in ((1, 9), (2, 7), (30, 8))]
    assert medians(runs) == {"ratios": {"a": 2, "b": 8}}


def test_the_sheet_for_labelling_does_not_give_the_sides_away(tmp_path):
    ours = blind.draw([f'It is "number" {number}.' for number in range(1000)])
    theirs = blind.draw(["A heading", *(f"It is “number” {number}." for number in range(500, 1500))])
    assert len(ours) == len(theirs) == blind.SAMPLE_SIZE
    sheets = []
    for order in ([ours, theirs], [theirs, ours]):
        blind.write_sheet(tmp_path / "sheet", order)
        sheets.append((tmp_path / "sheet").read_text())
    assert sheets[0] == sheets[1]
    assert json.loads(sheets[0])["sentences"] == ours | theirs
    assert "“" not in sheets[0]
    labels = dict.fromkeys(list(ours)[:5], "hole")
    assert blind.tally(ours, labels) == {"clean": 0, "markup": 0, "hole": 5, "fragment": 0, "unlabelled": 295}


def test_only_planted_faults_that_are_gone_count_as_removed():
    generator = random.Random(0)
    real = [[invented_sentences(generator, 40)] for _ in range(20)]
    cases = [Case(str(number), invented_sentences(generator, 4), ["It ended."]) for number in range(5)]
    corpus = planted_corpus(real, 2, cases)
    assert len(corpus.documents) == 44
    assert all(corpus.documents[copy] != corpus.documents[original] for copy, original in corpus.near_copies.items())
    assert set(corpus.tally(corpus.documents).values()) == {0}
    faulty = {*corpus.exact_copies, *corpus.near_copies.values(), *corpus.leaks}
    cleaned = {name: text for name, text in corpus.documents.items() if name not in faulty}
    expected = {"exact_duplicates": 2, "near_duplicates": 2, "leaks": 2, "other_documents_dropped": 0}
    assert corpus.tally(cleaned) == expected
