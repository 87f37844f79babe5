"""The report's tables as rows of text, for the page, the terminal and Prefect alike."""

from collections.abc import Iterator
from typing import Any

from common import files
from flows.cache.store import read_artifact

Row = dict[str, str]
Manifests = dict[str, dict[str, Any]]


def read_manifests(folders: dict[str, str]) -> Manifests:
    return {name: artifact.manifest for name, folder in folders.items() if (artifact := read_artifact(folder))}


def summary_tables(folders: dict[str, str]) -> dict[str, list[Row]]:
    """The tables that these artifacts can fill."""
    metrics = files.read_json(f"{folders['evaluate']}/metrics.json") if "evaluate" in folders else []
    tables = {"results": result_rows(metrics), "funnel": funnel_rows(read_manifests(folders))}
    return {name: rows for name, rows in tables.items() if rows}


def result_rows(metrics: list[dict[str, Any]]) -> list[Row]:
    return [
        {
            "system": metric["system"] + " (supervised)" * metric["supervised"],
            "rule": metric["rule"] + " (headline)" * metric["headline"],
            "split": metric["split"],
            "n": f"{metric['n']:,}",
            "accuracy": f"{metric['accuracy']:.1%}",
            "95% interval": f"{metric['ci_low']:.1%} to {metric['ci_high']:.1%}",
        }
        for metric in sorted(metrics, key=lambda metric: (metric["system"], metric["split"], not metric["headline"]))
    ]


def funnels(manifests: Manifests) -> dict[str, list[tuple[str, str, int]]]:
    """For each source, in the order of the work: the unit, what became of some of them, and how many."""
    steps: dict[str, list[tuple[str, str, int]]] = {}
    for name, manifest in manifests.items():
        counts = manifest["counts"]
        if name.startswith("segment-"):
            steps[name.removeprefix("segment-")] = list(_dropped(counts))
        for source, funnel in counts.get("sources", {}).items():
            kept = [(unit, "kept", count) for unit, count in funnel["kept"].items()]
            sizes = [
                ("targets", f"kept: {split} pairs", own[source]["pairs"]) for split, own in counts["sizes"].items()
            ]
            steps[source] = [*steps.get(source, []), *_dropped(funnel), *kept, *sizes]
    order = ["documents", "stories", "lines", "paragraphs", "sentences", "targets"]
    return {source: sorted(own, key=lambda step: order.index(step[0])) for source, own in steps.items()}


def _dropped(funnel: dict[str, Any]) -> Iterator[tuple[str, str, int]]:
    for unit, reasons in funnel["dropped"].items():
        yield from ((unit, f"dropped: {reason}", count) for reason, count in reasons.items())


def funnel_rows(manifests: Manifests) -> list[Row]:
    return [
        {"source": source, "unit": unit, "outcome": outcome, "count": f"{count:,}"}
        for source, steps in funnels(manifests).items()
        for unit, outcome, count in steps
    ]


def as_text(rows: list[Row]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
