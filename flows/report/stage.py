"""The `report` and `study` stages: one self-contained page, and its metrics and predictions as files."""

from collections.abc import Iterable
from typing import Any

from common import files
from common.events import note
from common.job import Counts, Job
from common.tables import SPLITS, write_table
from flows.config.systems import MAIN
from flows.graph.stage import role_of
from flows.report import findings, plots
from flows.report.claims import judge_claims
from flows.report.funnel import funnel_bars
from flows.report.outcomes import Outcomes, Results
from flows.report.page import render_page
from flows.report.paired import judge_user_systems, verdict_sentences
from flows.report.provenance import RunOptions, provenance_of_run, recorded_libraries
from flows.report.published import ReportedSystem, published_rows
from flows.report.tables import (
    LISTED_CASES,
    VERDICTS_FILE,
    Manifests,
    adoption_rows,
    claim_rows,
    raw_files,
    read_manifests,
    result_rows,
    roles_from_sample,
)
from flows.report.training import training_section
from flows.store.artifact import Manifest
from model.evaluation.results import METRICS_FILE, PREDICTIONS, PREDICTIONS_FILE


def write_report(job: Job, run: dict[str, Any]) -> Counts:
    """Writes the page, the metrics, the verdicts and the predictions. `run` has the fields of `RunOptions`."""
    systems = job.rows("systems", ReportedSystem)
    shown = {name: system for name, system in systems.items() if not system.left_out}
    results = Results(job.inputs, list(shown))
    manifests = read_manifests(job.inputs)
    claims = judge_claims(results.main)
    references = {name: system.reference for name, system in shown.items() if system.reference}
    files.write_json(f"{job.output}/{METRICS_FILE}", results.metrics)
    files.write_json(f"{job.output}/{VERDICTS_FILE}", claims + judge_user_systems(results, references))
    write_table(f"{job.output}/{PREDICTIONS_FILE}", [results.predictions], PREDICTIONS)

    left_out = _field_by_system(manifests, "left_out", shown)
    left_out |= {name: system.left_out for name, system in systems.items() if system.left_out}
    for name, reason in left_out.items():
        note(f"{name} is left out. {reason}")
    if sampled := roles_from_sample(raw_files(manifests)):
        note(f"made from the bundled sample ({', '.join(sampled)}), so its accuracy means nothing")
    sets = [results.main, *(outcomes for outcomes in results.sets.values() if outcomes is not results.main)]
    options = RunOptions(**run)
    page = render_page(
        "report.html",
        sets,
        findings.case_extras(results),
        provenance_of_run(options, manifests, recorded_libraries(manifests)),
        title=f"Story Cloze {options.stage}",
        claims=claim_rows(claims),
        user_verdicts=verdict_sentences(results, references),
        left_out=left_out,
        sampled=sampled,
        **_template_variables(job, shown, results, manifests),
    )
    files.write_bytes(f"{job.output}/report.html", page)
    return {"systems": len(results.systems), "metrics": len(results.metrics)}


def _template_variables(
    job: Job, shown: dict[str, ReportedSystem], results: Results, manifests: Manifests
) -> dict[str, Any]:
    main = results.main
    about = {name: system.about for name, system in shown.items()}
    published = {name: system.published for name, system in shown.items()}
    sweep = findings.negatives_sweep(main, manifests)
    added_sets = [outcomes for name, outcomes in results.sets.items() if name not in SPLITS]
    return {
        "is_story_cloze": main.name in SPLITS,
        "sizes": {metric["split"]: metric["n"] for metric in results.metrics if metric["split"] in SPLITS},
        "main_model": MAIN,
        "about": about,
        "rules": [metric["rule"] for metric in results.metrics],
        "notes": _field_by_system(manifests, "note", about),
        "published": findings.published_accuracies(published),
        "published_rows": published_rows(main, shown, manifests),
        "unsupervised": findings.accuracy_rows(results, published, supervised=False),
        "supervised": findings.accuracy_rows(results, published, supervised=True),
        "results": result_rows(results.metrics),
        "story_use": findings.story_use_rows(main) if main.name in SPLITS else [],
        "added_sets": [_added_set_section(results, outcomes, manifests) for outcomes in added_sets],
        "searched": [stage.removeprefix("overlap-") for stage in job.inputs if role_of(stage) == "overlap"],
        "overlaps": [_overlap_section(results, name) for name, overlaps in results.overlaps.items() if overlaps],
        "bleu": findings.bleu_rows(results),
        "sweep": plots.negative_count_plots(sweep) if sweep else None,
        "funnels": funnel_bars(job.inputs, manifests),
        "training": training_section(job.inputs, manifests),
        "adopted": adoption_rows(manifests),
        "manifests": manifests,
    }


def _added_set_section(results: Results, outcomes: Outcomes, manifests: Manifests) -> dict[str, Any]:
    skipped = _field_by_system(manifests, "skipped", results.systems)
    rows = findings.control_rows(outcomes)
    cloze = manifests.get("cloze", Manifest())
    return {
        "outcomes": outcomes,
        "held_out": cloze.settings.get(f"sets.{outcomes.name}.hold_out"),
        "remarks": cloze.counts.get(outcomes.name, {}).get("remarks", []),
        "rows": [
            row | {"cloze labels": "supervised" if outcomes.supervised[row["system"]] else "none"} for row in rows
        ],
        "skipped": {system: reasons[outcomes.name] for system, reasons in skipped.items() if outcomes.name in reasons},
    }


def _overlap_section(results: Results, name: str) -> dict[str, Any]:
    outcomes = results.sets[name]
    overlaps = results.overlaps[name]
    return {
        "outcomes": outcomes,
        "count": len(overlaps),
        "accuracies": findings.clean_rows(outcomes, results.clean(name)),
        "locations": findings.overlap_rows(outcomes, overlaps[:LISTED_CASES]),
    }


def _field_by_system(manifests: Manifests, field_name: str, systems: Iterable[str]) -> dict[str, Any]:
    """Returns one field of `counts`, such as `note`, from the evaluation manifest of each system that has it."""
    evaluations = (manifest for stage, manifest in manifests.items() if role_of(stage) == "evaluate")
    counts = {manifest.settings.get("system.name"): manifest.counts.get(field_name) for manifest in evaluations}
    return {name: counts[name] for name in systems if counts.get(name)}
