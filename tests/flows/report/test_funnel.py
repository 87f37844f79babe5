"""The report's funnels and their examples."""

from flows.report.funnel import funnel_bars
from flows.store.artifact import Manifest
from pipelines.examples import ExampleSample, Origin


def test_a_users_filter_has_a_bar_with_a_few_examples_if_the_stage_kept_any(tmp_path):
    funnel = {"dropped": {"sentences": {"shouting": 30}}, "kept": {"sentences": 90}}
    counts = {"sources": {"books": funnel}, "sizes": {}}
    manifests = {"pairs": Manifest(settings={"filters.shouting.function": "mine.py:quiet"}, counts=counts)}
    dropped, _ = funnel_bars({"pairs": str(tmp_path)}, manifests)["books"]["sentences"]
    assert dropped == ("dropped: shouting", "The filter shouting rejected the text.", 30, 0.25, [])

    sample = ExampleSample()
    sample.add("sentences", "shouting", [f"NO {number}!" for number in range(30)], Origin("books", document="Emma"))
    sample.write(str(tmp_path))
    dropped, kept = funnel_bars({"pairs": str(tmp_path)}, manifests)["books"]["sentences"]
    assert [example["document"] for example in dropped.examples] == ["Emma"] * 5
    assert not kept.examples
