import json
import shutil

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import sync_playwright

from flows.report.stage import _sampled_roles
from tests.helpers import build, folder


def test_metrics_follow_from_the_predictions(built):
    report = folder(built, "report")
    metrics = json.loads((report / "metrics.json").read_text())
    predictions = pq.read_table(report / "predictions.parquet").to_pylist()
    assert {metric["rule"] for metric in metrics} == {"mean", "sum", "pmi", "pmi-mean"}
    for metric in metrics:
        answers = pq.read_table(folder(built, "cloze") / f"{metric['split']}.parquet")["answer"].to_pylist()
        choices = [
            row["choice"] for row in predictions if (row["rule"], row["split"]) == (metric["rule"], metric["split"])
        ]
        assert metric["accuracy"] == sum(map(int.__eq__, choices, answers)) / metric["n"]
        assert metric["ci_low"] <= metric["accuracy"] <= metric["ci_high"]
        assert (metric["headline"], metric["supervised"]) == (metric["rule"] == "pmi", False)


def test_other_data_is_not_called_the_sample():
    assert _sampled_roles({"cloze": {"data": {"test": [{"digest": "0" * 64}]}}}) == []


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_in_a_browser_with_an_unlabelled_test_set(store, data):
    path = data / "cloze/test.csv"
    unlabelled = "\n".join(line.rpartition(",")[0] for line in path.read_text().splitlines())
    path.unlink()
    path.with_name("<img src=x> test.csv").write_text(unlabelled)
    build(store, data=data)
    report = folder(store, "report", data=data)
    assert {metric["split"] for metric in json.loads((report / "metrics.json").read_text())} == {"validation"}
    assert "test" in pq.read_table(report / "predictions.parquet")["split"].to_pylist()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((report / "report.html").as_uri())
        assert "accuracy means nothing" in page.inner_text(".warning")
        assert page.locator("#results tbody tr").count() == 4
        assert "<img src=x> test.csv" in page.text_content("body")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
