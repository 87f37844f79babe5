"""Prints the README's table of accuracies from the `metrics.json` files in docs/metrics."""

import json

from common.versions import ROOT
from flows.report.findings import with_interval
from flows.report.formats import as_markdown
from flows.report.tables import Row

# Each row's kind, file of metrics, rule, training time on one core of an AMD EPYC (Zen 5), and published accuracy.
ROWS = [
    ("trained from scratch", "ensemble", "score", "15 min", ""),
    ("", "dual-encoder", "score", "2 min", ""),
    ("", "hlstm", "pmi", "13 min", "not reported for this rule"),
    ("", "hlstm", "mean", "13 min", "75.3, or 66.0 without pretraining"),
    ("hlstm at the paper's size, on a GPU", "hlstm-gpu", "pmi", "", ""),
    ("pretrained elsewhere", "sentence-lm", "score", "", "about 73"),
    ("", "entailment", "consistency", "", ""),
    ("", "entailment-large", "consistency", "", ""),
    ("supervised: trained on cloze labels", "uw", "score", "", "75.2"),
    ("", "srinivasan", "score", "", "76.5"),
    ("", "entailment-tuned", "score", "", ""),
]


def _row(kind: str, file_stem: str, rule: str, training_time: str, published: str) -> Row:
    metrics = json.loads((ROOT / f"docs/metrics/{file_stem}.json").read_text())
    (metric,) = (each for each in metrics if (each["rule"], each["split"]) == (rule, "test"))
    return {
        "kind": kind,
        "system": metric["system"],
        "rule": rule,
        "accuracy": with_interval(metric),
        "shuffled contexts": f"{100 * metric['swapped_accuracy']:.1f}",
        "training time": training_time,
        "published": published,
    }


def headline_table() -> str:
    return as_markdown([_row(*row) for row in ROWS])


if __name__ == "__main__":
    print(headline_table())
