"""The verdicts on the user's own systems."""

import json

import pytest

from flows.engine.untracked import build_in_threads
from tests.helpers import build, folder, request


@pytest.mark.usefixtures("in_process")
def test_each_added_system_has_a_verdict_after_the_papers_claims(store):
    settings = [
        "systems.mine.like=first",
        "systems.other.like=bow",
        "report.systems=hlstm,first,mine,other,scratch,scratch-no-attention",
    ]
    build(store, set=settings)
    summary = build_in_threads(request(store, set=settings)).summary
    report = folder(store, "report", set=settings)
    claim, mine, other = json.loads((report / "verdicts.json").read_text())
    assert set(claim) == {"claim", "verdict", "comparisons"}
    assert [mine[key] for key in ("claim", "verdict", "system", "set")] == [
        "mine beats first",
        "undecided",
        "mine",
        "test",
    ]
    assert other["comparisons"][0]["systems"] == ["other", "hlstm"]
    for entry in (claim, mine, other):
        (comparison,) = entry["comparisons"]
        assert comparison["ci_low"] < comparison["difference"] < comparison["ci_high"]
    assert [row["claim"] for row in summary.claims] == ["attention helps"]
    (sentence,) = (line for line in summary.text.splitlines() if line.startswith("On test, mine"))
    assert sentence in (report / "report.html").read_text()
