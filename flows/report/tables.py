"""The report's tables as rows of text, for the page, the terminal and Prefect alike.

A manifest records how a stage's output was built. A file's role is the name of the corpus or set that it belongs to. A
funnel counts how much of a source's text was dropped, by reason, and how much was kept.
"""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from common.text import printable
from flows.config.data_folder import SAMPLE
from flows.graph.stage import StageId
from flows.store.artifact import Manifest, read_artifact
from flows.store.digests import digest_of
from flows.store.keys import DataFile, DataFiles, summary
from model.evaluation.results import CONTAMINATED, Metric

VERDICTS_FILE = "verdicts.json"
Row = dict[str, str]
Manifests = dict[str, Manifest]
UNITS = ("documents", "stories", "lines", "paragraphs", "sentences", "targets")
# The most rows in a table of files, and in a table of cases.
LISTED_FILES = 100
LISTED_CASES = 200
# A unit, an outcome and a count, such as ("sentences", "dropped: fragment", 12).
FunnelStep = tuple[str, str, int]


def read_manifests(folders: dict[str, str]) -> Manifests:
    return {name: artifact.manifest for name, folder in folders.items() if (artifact := read_artifact(folder))}


def raw_files(manifests: Manifests) -> DataFiles:
    return {role: data_files for manifest in manifests.values() for role, data_files in manifest.data.items()}


def roles_from_sample(by_role: DataFiles) -> list[str]:
    """Returns the names of the corpora and sets that include a file of the bundled sample, recognised by its hash."""
    sample = {hashlib.sha256(path.read_bytes()).hexdigest() for path in Path(SAMPLE).glob("*/*")}
    return [role for role, data_files in by_role.items() if any(file["digest"] in sample for file in data_files)]


def p_value(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else "< 0.001"


def claim_rows(claims: list[dict[str, Any]]) -> list[Row]:
    return [
        {
            "claim": "" if number else claim["claim"],
            "verdict": "" if number else claim["verdict"],
            "comparison": " over ".join(comparison["systems"]),
            "rule": " and ".join(dict.fromkeys(comparison.get("rules", []))),
            "points": f"{100 * comparison['difference']:+.1f}",
            "95% interval": _interval_text(comparison),
            "published": _published_text(comparison),
            "corrected p": p_value(comparison["p"]),
            "points, the paper's rule": f"{100 * comparison['under_mean']:+.1f}",
        }
        for claim in claims
        for number, comparison in enumerate(claim["comparisons"])
    ]


def _published_text(comparison: dict[str, Any]) -> str:
    """Gives the paper's difference, and says whether this run's interval rules it out."""
    if (published := comparison.get("published")) is None:
        return ""
    is_inside = comparison["ci_low"] <= published <= comparison["ci_high"]
    return f"{100 * published:+.1f}, {'inside' if is_inside else 'outside'} the interval"


def _interval_text(comparison: dict[str, Any]) -> str:
    if "ci_low" not in comparison:  # An older report has no intervals.
        return ""
    return f"{100 * comparison['ci_low']:+.1f} to {100 * comparison['ci_high']:+.1f}"


def system_label(metric: Metric) -> str:
    labels = []
    if metric["supervised"]:
        labels.append("supervised")
    if metric.get("contaminated"):
        labels.append(CONTAMINATED)
    return f"{metric['system']} ({'; '.join(labels)})" if labels else metric["system"]


def result_rows(metrics: list[Metric]) -> list[Row]:
    return [
        {
            "system": system_label(metric),
            "rule": f"{metric['rule']} (headline)" if metric["headline"] else metric["rule"],
            "split": metric["split"],
            "n": f"{metric['n']:,}" + (f" ({metric['truncated']:,} truncated)" if metric.get("truncated") else ""),
            "accuracy": f"{metric['accuracy']:.1%}" + overlap_note(metric),
            "95% interval": f"{metric['ci_low']:.1%} to {metric['ci_high']:.1%}",
        }
        for _, of_one_system in groupby(metrics, itemgetter("system"))
        for metric in sorted(of_one_system, key=itemgetter("split"))
    ]


def overlap_note(metric: Metric) -> str:
    """Returns the text that follows an accuracy if some of its cases are in the training text."""
    if "clean_n" not in metric:
        return ""
    if not metric["clean_n"]:
        return " (all cases are in the training text, so there is no clean accuracy)"
    overlapping = metric["n"] - metric["clean_n"]
    return (
        f" ({overlapping:,} in the training text; {metric['clean_accuracy']:.1%} on {metric['clean_n']:,} clean cases)"
    )


def funnels(manifests: Manifests) -> dict[str, list[FunnelStep]]:
    """Returns how much of each source was dropped and kept, in the order of the pipeline."""
    steps: dict[str, list[FunnelStep]] = {}
    for stage, manifest in manifests.items():
        for corpus in manifest.data:
            if stage == StageId("segment", corpus).name:  # Skips a segment stage that is specific to another system.
                steps[corpus] = list(_dropped_steps(manifest.counts))
    for stage in filter(manifests.get, ("pairs", "stories")):
        counts = manifests[stage].counts
        for source, funnel in counts.get("sources", {}).items():
            kept = [(unit, "kept", count) for unit, count in funnel["kept"].items()]
            pairs = [
                ("targets", f"kept: {split} pairs", sizes[source]["pairs"]) for split, sizes in counts["sizes"].items()
            ]
            steps[source] = [*steps.get(source, []), *_dropped_steps(funnel), *kept, *pairs]
    return {
        source: sorted(source_steps, key=lambda step: UNITS.index(step[0])) for source, source_steps in steps.items()
    }


def _dropped_steps(funnel: dict[str, Any]) -> Iterator[FunnelStep]:
    for unit, reasons in funnel["dropped"].items():
        yield from ((unit, f"dropped: {reason}", count) for reason, count in reasons.items())


def input_rows(by_role: DataFiles) -> list[Row]:
    rows = []
    for role, data_files in by_role.items():
        rows += [input_row(role, file) for file in data_files[:LISTED_FILES]]
        if rest := data_files[LISTED_FILES:]:
            size = sum(file["size"] for file in rest)
            digest = digest_of(sorted(file["digest"] for file in rest))
            rows.append(input_row(role, {"name": f"and {len(rest):,} more, together", "size": size, "digest": digest}))
    return rows


def input_row(role: str, file: DataFile) -> Row:
    return {"used as": role, "file": file["name"], "bytes": f"{file['size']:,}", "SHA-256": file["digest"]}


def adoption_rows(manifests: Manifests) -> list[Row]:
    """Returns a row for each time that `storycloze adopt` kept a stage's output after the code or a library changed."""
    return [
        {
            "stage": stage,
            "adopted": f"the checkpoint of step {step}" if (step := adoption["checkpoint_step"]) else "the artifact",
            "from": adoption["from"],
            "on": adoption["when"][:10],
            "what differed": summary(adoption["changes"]),
        }
        for stage, manifest in manifests.items()
        for adoption in manifest.adopted
    ]


def lines_of(rows: list[Row]) -> list[list[str]]:
    """Returns the header, then each row's cells."""
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def as_text(rows: list[Row]) -> str:
    lines = [list(map(printable, line)) for line in lines_of(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
