"""What the report says of a run, beside a published result."""

import pytest

from common.cases import Case
from flows.commands.entries import as_table
from flows.report.outcomes import Outcomes
from flows.report.published import ReportedSystem, published_rows
from flows.store.artifact import Manifest
from pipelines.predictions.records import Predictions


def test_a_network_is_credited_only_with_the_stories_that_it_saw():
    outcomes = Outcomes("test", [Case("1", ["It ran."], ["A.", "B."])], [1], ["lm"])
    outcomes.add("lm", "score", as_table(Predictions([1], "score")))
    manifests = {
        "stories": Manifest(counts={"sizes": {"train": {"stories": {"chains": 60_000}}}}),
        "finetune": Manifest(counts={"parameters": 10, "passes": 0.03}),
    }
    (row,) = published_rows(outcomes, {"lm": ReportedSystem(published="67.7", stages=list(manifests))}, manifests)
    assert row["data"].startswith("trained on about 1,800 of the 60,000 available stories (the paper had 98,167)")


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"pairs": 10_121, "passes": 0.0336}, "10,121 of the 301,389 available"),
        ({"pairs": 60_000, "passes": 2}, "30,000 of the 301,389 available"),
        ({"pairs": 602_778, "passes": 2}, "301,389"),
        ({"steps": 0}, "none of the 301,389 available"),
    ],
)
def test_it_says_how_many_of_the_pairs_were_trained_on(counts, expected):
    outcomes = Outcomes("test", [Case("1", ["It ran."], ["A.", "B."])], [1], ["lm"])
    outcomes.add("lm", "score", as_table(Predictions([1], "score")))
    manifests = {
        "pairs": Manifest(counts={"sizes": {"train": {"books": {"pairs": 301_389}}}}),
        "pretrain": Manifest(counts=counts),
    }
    (row,) = published_rows(outcomes, {"lm": ReportedSystem(published="67.7", stages=list(manifests))}, manifests)
    assert row["data"].startswith(f"trained on {expected} pairs (the paper had 90 million)")
