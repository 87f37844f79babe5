"""The `report` stage: one self-contained page."""

import hashlib
from pathlib import Path

import jinja2

from common import files
from common.job import LOGS, Counts, Job
from flows.report import plots
from flows.report.tables import Manifests, funnels, read_manifests, result_rows

FOLDER = Path(__file__).parent


def write_report(job: Job) -> Counts:
    for name in ("metrics.json", "predictions.parquet"):
        files.write_bytes(f"{job.output}/{name}", files.read_bytes(f"{job.inputs['evaluate']}/{name}"))
    metrics = files.read_json(f"{job.output}/metrics.json")
    manifests = read_manifests(job.inputs)
    logged = {name: f"{folder}/{LOGS}/curves.json" for name, folder in job.inputs.items()}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html").render(
        sampled=_sampled_roles(manifests),
        headlines=[metric for metric in metrics if metric["headline"] and metric["split"] == "test"],
        results=result_rows(metrics),
        intervals=plots.intervals(metrics) if metrics else None,
        funnels=funnels(manifests),
        curves={name: plots.curves(files.read_json(url)) for name, url in logged.items() if files.exists(url)},
        manifests=manifests,
    )
    files.write_bytes(f"{job.output}/report.html", page.encode())
    return {"metrics": len(metrics)}


def _sampled_roles(manifests: Manifests) -> list[str]:
    """Known by content, so a copy of the sample is the sample too."""
    sample = {hashlib.sha256(path.read_bytes()).hexdigest() for path in (FOLDER.parent / "sample").glob("*/*")}
    return [
        role
        for manifest in manifests.values()
        for role, found in manifest["data"].items()
        if any(file["digest"] in sample for file in found)
    ]
