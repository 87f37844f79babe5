"""The `report` and `study` stages: one self-contained page, and its figures as files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from common import files
from common.events import note
from common.job import LOGS, Counts, Job
from common.tables import SPLITS, write_table
from flows.report import exports, findings, plots
from flows.report.claims import judge_claims
from flows.report.outcomes import Outcomes, Results
from flows.report.tables import (
    VERDICTS_FILE,
    Manifests,
    adoption_rows,
    claim_rows,
    funnels,
    raw_files,
    read_manifests,
    result_rows,
    sampled_roles,
)
from model.evaluation.results import METRICS_FILE, PREDICTIONS, PREDICTIONS_FILE
from model.training.monitor import CURVES_FILE

FOLDER = Path(__file__).parent


def write_report(job: Job) -> Counts:
    results, manifests = Results(job.inputs, list(job.settings["about"])), read_manifests(job.inputs)
    claims = judge_claims(results.main)
    files.write_json(f"{job.output}/{METRICS_FILE}", results.metrics)
    files.write_json(f"{job.output}/{VERDICTS_FILE}", claims)
    write_table(f"{job.output}/{PREDICTIONS_FILE}", [results.predictions], PREDICTIONS)

    left_out = _said(manifests, "left_out", job.settings["about"]) | job.settings["left_out"]
    for name, reason in left_out.items():
        note(f"{name} is left out. {reason}")
    if sampled := sampled_roles(raw_files(manifests)):
        note(f"made from the bundled sample ({', '.join(sampled)}), so its accuracy means nothing")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"markdown": exports.as_markdown, "latex": exports.as_latex, "grouped": "{:,}".format}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("report.html").render(
        **_contents(job, results, manifests), claims=claim_rows(claims), left_out=left_out, sampled=sampled
    )
    files.write_bytes(f"{job.output}/report.html", page.encode())
    return {"systems": len(results.systems), "metrics": len(results.metrics)}


def _contents(job: Job, results: Results, manifests: Manifests) -> dict[str, Any]:
    about, published, main = job.settings["about"], job.settings["published"], results.main
    headlines, is_story_cloze = _headlines(results, main), main.name in SPLITS
    logged = {name: f"{folder}/{LOGS}/{CURVES_FILE}" for name, folder in job.inputs.items()}
    sweep = findings.negatives_sweep(main, manifests)
    added = [outcomes for name, outcomes in results.sets.items() if name not in SPLITS]
    return {
        "split": main.name,
        "sizes": {metric["split"]: metric["n"] for metric in results.metrics if metric["split"] in SPLITS},
        "about": about,
        "notes": _said(manifests, "note", about),
        "headlines": headlines,
        "intervals": plots.intervals(headlines, published, main.chance) if headlines and is_story_cloze else None,
        "unsupervised": findings.accuracy_rows(results, published, supervised=False),
        "supervised": findings.accuracy_rows(results, published, supervised=True),
        "results": result_rows(results.metrics),
        "story_use": findings.story_use_rows(main) if is_story_cloze else [],
        "added_sets": [_added_set(results, outcomes, manifests) for outcomes in added],
        "bleu": findings.bleu_rows(results),
        "sweep": plots.negatives(sweep) if sweep else None,
        "browsable": findings.browsable_sets(results),
        "funnels": funnels(manifests),
        "curves": {name: plots.curves(files.read_json(url)) for name, url in logged.items() if files.exists(url)},
        "adopted": adoption_rows(manifests),
        "manifests": manifests,
    }


def _headlines(results: Results, outcomes: Outcomes) -> list[dict[str, Any]]:
    return [metric for metric in results.metrics if metric["headline"] and metric["split"] == outcomes.name]


def _added_set(results: Results, outcomes: Outcomes, manifests: Manifests) -> dict[str, Any]:
    headlines, skipped = _headlines(results, outcomes), _said(manifests, "skipped", results.systems)
    supervised = {metric["system"] for metric in headlines if metric["supervised"]}
    rows, cloze = findings.story_use_rows(outcomes), manifests.get("cloze", {"settings": {}, "counts": {}})
    return {
        "name": outcomes.name,
        "size": len(outcomes.cases),
        "chance": outcomes.chance,
        "held_out": cloze["settings"].get(f"sets.{outcomes.name}.hold_out"),
        "remarks": cloze["counts"].get(outcomes.name, {}).get("remarks", []),
        "intervals": plots.intervals(headlines, {}, outcomes.chance) if headlines else None,
        "rows": [row | {"cloze labels": "supervised" if row["system"] in supervised else "none"} for row in rows],
        "labelled": bool(outcomes.answers),
        "skipped": {system: reasons[outcomes.name] for system, reasons in skipped.items() if outcomes.name in reasons},
    }


def _said(manifests: Manifests, what: str, systems: Iterable[str]) -> dict[str, Any]:
    """By system, that count of its evaluation."""
    evaluations = (manifest for stage, manifest in manifests.items() if stage.startswith("evaluate"))
    said = {manifest["settings"].get("system.name"): manifest["counts"].get(what) for manifest in evaluations}
    return {name: said[name] for name in systems if said.get(name)}
