"""What the report says of a run, beside a published result."""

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
    assert row["data"].startswith("about 1,800 (3.0%) of 60,000 stories")
