import pytest

from flows.config.load import built_in_settings
from flows.report.claims import CLAIMS
from flows.report.findings import published_accuracies
from flows.report.tables import claim_rows


def test_each_published_difference_follows_from_the_systems_published_accuracies():
    for claimed in CLAIMS.values():
        for pair, difference in claimed.items():
            published = {system: built_in_settings()[f"systems.{system}.published"] for system in pair}
            first, second = published_accuracies(published).values()
            assert difference == pytest.approx(first - second)


@pytest.mark.parametrize(
    ("ci_high", "text"), [(0.02, "+2.9, outside the interval"), (0.03, "+2.9, inside the interval")]
)
def test_a_row_says_whether_the_interval_excludes_the_published_difference(ci_high, text):
    comparison = {"systems": "ab", "difference": 0, "under_mean": 0, "p": 1, "ci_low": -0.02, "ci_high": ci_high}
    claim = {"claim": "attention helps", "verdict": "undecided", "comparisons": [comparison | {"published": 0.029}]}
    assert claim_rows([claim])[0]["published"] == text
