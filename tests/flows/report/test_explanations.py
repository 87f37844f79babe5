"""Explanations that earlier releases stored token by token."""

import json

from flows.report.explanations import upgrade_explanations
from tests.helpers import ROOT


def test_stored_tokens_become_words():
    pieces = [["▁k", 1.0, 0.1, 0.2], ["im", 2.0, 0.2, 0.4], ["▁won", 1.0, -1.0, 1.0], ["</s>", 1.0, 0.5, 1.0]]
    whole_words = [["kim", 1.5, 0.3, 0.3], ["won", 1.0, -1.0, 1.0], ["</s>", 1.0, 0.5, 1.0]]
    current = [*whole_words[:2], ["(end)", 1.0, 0.5, 1.0]]
    assert upgrade_explanations([[pieces, whole_words, current]]) == [[current] * 3]


def test_an_earlier_releases_file_is_read():
    (path,) = ROOT.glob("tests/fixtures/store-v1/evaluate/*/details.json")
    rows = upgrade_explanations(json.loads(path.read_text())["explained"])[0][0]
    assert " ".join(row[0] for row in rows) == "kim was glad she had come. (end)"
