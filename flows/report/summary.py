"""The summary that ends a run. It is shown in the terminal, in the flow's log and in the flow's final state.

A system is a model or baseline. Its headline metric is its accuracy under its default scoring rule.
"""

import shlex
from dataclasses import dataclass, field
from typing import Any

from common import files
from common.redaction import redact
from common.tables import SPLITS
from common.text import printable
from flows.config.load import DEFAULT_PRESET, built_in_settings
from flows.config.request import Request
from flows.config.systems import MAIN
from flows.graph.stage import role_of
from flows.report.run_table import run_table
from flows.report.runs import summarise_runs
from flows.report.tables import (
    VERDICTS_FILE,
    Row,
    as_text,
    claim_rows,
    overlap_note,
    raw_files,
    read_manifests,
    roles_from_sample,
    system_label,
)
from flows.store.runs import RunRecord
from model.evaluation.results import METRICS_FILE, Metric

PAGE_STAGES = ("study", "report")
SAMPLE_WARNING = "This run used the bundled sample, so its accuracy means nothing."
RESULT_FIELDS = ("system", "rule", "split", "n", "accuracy", "ci_low", "ci_high", "supervised", "contaminated")
OVERLAP_FIELDS = ("clean_n", "clean_accuracy")
DECIMALS = 3


@dataclass(frozen=True, kw_only=True)
class Summary:
    # The whole summary, for a terminal or a log.
    text: str
    # One line, for the flow run's final state.
    headline: str
    # The rows of Prefect's tables, with numbers left unformatted.
    results: list[dict[str, Any]]
    claims: list[dict[str, Any]] = field(default_factory=list)
    # The path of `report.html`, if the run has one.
    report: str = ""


def summarise(request: Request, run: RunRecord, folders: dict[str, str]) -> Summary:
    """Summarises a finished run. `folders` maps each stage to its artifact."""
    page = next((folders[stage] for stage in PAGE_STAGES if stage in folders), "")
    metrics = _headline_metrics([page] if page else _evaluations(folders))
    entries = files.read_json(f"{page}/{VERDICTS_FILE}") if page else []
    claims = [entry for entry in entries if "system" not in entry]  # The other entries are about the user's systems.
    if run.in_sweep:  # Test accuracy must not be used to select among a sweep's runs.
        metrics = [metric for metric in metrics if metric["split"] == "validation"]
        claims = []
    is_sample = run.sample or bool(roles_from_sample(raw_files(read_manifests(folders))))
    warning = SAMPLE_WARNING if is_sample and metrics else ""
    systems = list(dict.fromkeys(metric["system"] for metric in metrics))
    user_systems = [system for system in systems if f"systems.{system}.about" not in built_in_settings()]
    report = f"{redact(page)}/report.html" if page else ""
    locations = _locations(request, folders)

    tables = [
        _cloze_table(metrics),
        *(as_text(rows) for rows in (_other_set_rows(metrics), claim_rows(claims)) if rows),
    ]
    verdicts = [] if run.in_sweep else _verdicts(folders, systems, user_systems, run)
    next_step = "" if run.in_sweep else _next_step(request, run, systems, user_systems, is_sample)
    # Scripts read the result's location from the last line.
    paragraphs = [
        *tables,
        _joined_lines(verdicts),
        _joined_lines([warning, next_step]),
        _joined_lines(locations),
    ]
    last_line = f"report: {report}" if report else "; ".join(locations)
    return Summary(
        text="\n\n".join(filter(None, paragraphs)),
        headline=" ".join(filter(None, [_main_result(metrics), warning, last_line])),
        results=_result_rows(metrics),
        claims=[
            _rounded({"claim": claim["claim"], "verdict": claim["verdict"], **comparison})
            for claim in claims
            for comparison in claim["comparisons"]
        ],
        report=report,
    )


def summarise_sweep(request: Request, runs: list[RunRecord]) -> Summary:
    """Compares a sweep's runs. Test accuracy is omitted, since it must not be used to select a run."""
    rows = summarise_runs(files.absolute(request.store), runs)
    scored = [row for row in rows if row["validation_accuracy"] is not None]
    warning = SAMPLE_WARNING if scored and any(run.sample for run in runs) else ""
    headline = f"The sweep made {len(rows)} runs."
    next_step = ""
    if scored:
        best = max(scored, key=lambda row: row["validation_accuracy"])
        accuracy = f"{best['validation_accuracy']:.1%}{overlap_note(best['validation_overlap'])}"
        headline += f" The highest validation accuracy is {accuracy}, in {best['name']}."
        next_step = _suggestion(request, "report on the best run", "run", "report", "--from-run", best["id"])
    plot_step = ""
    if any(row["systems"] for row in rows):
        plot_step = _suggestion(request, "plot the sweep", "runs", "--plot", "sweep.svg")
    columns = ("name", "id", "state", "perplexity", "validation_accuracy", "validation_accuracy_of")
    results = [_rounded({name: row[name] for name in columns} | row["validation_overlap"]) for row in rows]
    paragraphs = [run_table(rows), _joined_lines([warning, plot_step, next_step])]
    return Summary(
        text="\n\n".join(filter(None, paragraphs)),
        headline=f"{headline} {warning}".strip(),
        results=sorted(results, key=lambda row: -(row["validation_accuracy"] or 0)),
    )


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    return {name: round(value, DECIMALS) if isinstance(value, float) else value for name, value in row.items()}


def _joined_lines(lines: list[str]) -> str:
    return "\n".join(printable(redact(line)) for line in lines if line)


def _evaluations(folders: dict[str, str]) -> list[str]:
    return [folder for stage, folder in folders.items() if role_of(stage) == "evaluate"]


def _headline_metrics(folders: list[str]) -> list[Metric]:
    """Returns one metric per system and set. A report averages over seeds. Without a report, the first seed is used."""
    distinct: dict[tuple[str, str], Metric] = {}
    for folder in folders:
        for metric in files.read_json(f"{folder}/{METRICS_FILE}"):
            if metric["headline"]:
                distinct.setdefault((metric["system"], metric["split"]), metric)
    return list(distinct.values())


def _accuracy_text(metric: Metric) -> str:
    text = f"{metric['accuracy']:.1%}"
    if metric["split"] != "validation":
        text += f" ({100 * metric['ci_low']:.1f}–{100 * metric['ci_high']:.1f})"
    if metric.get("truncated"):
        text += f" ({metric['truncated']:,} truncated)"
    return text + overlap_note(metric)


def _cloze_table(metrics: list[Metric]) -> str:
    """Returns a table of each system's validation and test accuracy. Prefect's `--watch` allows 60 columns."""
    sizes = {metric["split"]: metric["n"] for metric in metrics}
    splits = [split for split in SPLITS if split in sizes]
    rows: dict[str, Row] = {}
    for metric in metrics:
        if metric["split"] in splits:
            blank = {"system": system_label(metric), "rule": metric["rule"]} | dict.fromkeys(splits, "")
            rows.setdefault(metric["system"], blank)[metric["split"]] = _accuracy_text(metric)
    if not rows:
        return ""
    cases = " and ".join(f"{sizes[split]:,} {split}" for split in splits)
    return f"Headline accuracy on {cases} cases\n{as_text(list(rows.values()))}"


def _other_set_rows(metrics: list[Metric]) -> list[Row]:
    return [
        {
            "system": system_label(metric),
            "rule": metric["rule"],
            "set": metric["split"],
            "cases": f"{metric['n']:,}",
            "accuracy": _accuracy_text(metric),
        }
        for metric in sorted(metrics, key=lambda metric: metric["split"])
        if metric["split"] not in SPLITS
    ]


def _main_result(metrics: list[Metric]) -> str:
    """Returns the accuracies of the main model as a sentence. Without the main model, uses the first system."""
    if not metrics:
        return ""
    first = next((metric for metric in metrics if metric["system"] == MAIN), metrics[0])
    system_metrics = [metric for metric in metrics if metric["system"] == first["system"]]
    system_metrics.sort(key=lambda metric: metric["split"] != "test")
    accuracies = ", ".join(f"{metric['split']} accuracy {_accuracy_text(metric)}" for metric in system_metrics)
    return f"{system_label(first)}, under the rule {first['rule']}: {accuracies}."


def _result_rows(metrics: list[Metric]) -> list[dict[str, Any]]:
    """Returns the rows sorted by set (test first), then with unsupervised systems first, then by falling accuracy."""
    has_overlap = any("clean_n" in metric for metric in metrics)
    names = (*RESULT_FIELDS, *OVERLAP_FIELDS) if has_overlap else RESULT_FIELDS
    ordered = sorted(
        metrics, key=lambda each: (each["split"] != "test", each["split"], each["supervised"], -each["accuracy"])
    )
    return [_rounded({name: metric.get(name) for name in names}) for metric in ordered]


def _verdicts(folders: dict[str, str], systems: list[str], user_systems: list[str], run: RunRecord) -> list[str]:
    if not user_systems or len(systems) < 2 or "cloze" not in folders:
        return []
    # These import SciPy, which would slow down every other run.
    from flows.report.outcomes import Results
    from flows.report.paired import verdict_sentences

    parents = {system: run.changed.get(f"systems.{system}.like", "") for system in user_systems}
    return verdict_sentences(Results(folders, systems), parents)


def _locations(request: Request, folders: dict[str, str]) -> list[str]:
    stages = [stage for stage in request.targets if stage in folders]
    if not stages and not request.stages:  # A run on part of the data may stop before the report.
        stages = list(folders)[-1:]
    return [f"{stage}: {redact(folders[stage])}{'/report.html' if stage in PAGE_STAGES else ''}" for stage in stages]


def _next_step(request: Request, run: RunRecord, systems: list[str], user_systems: list[str], is_sample: bool) -> str:
    this_run = ("--from-run", run.short_id)
    if not systems:
        return _suggestion(request, "see what a report still needs", "status", "report", *this_run)
    if user_systems and len(systems) == 1:
        both = f"report.systems={MAIN},{user_systems[0]}"
        return _suggestion(request, f"test it against {MAIN}", "run", "report", *this_run, "--set", both)
    if is_sample:
        return "Next, use real data: storycloze fetch starter --data data && storycloze run --data data"
    if run.preset == DEFAULT_PRESET and MAIN in systems:
        return _suggestion(request, "train a larger model", "run", *this_run, "--preset", "cpu")
    system = () if MAIN in systems else ("--system", systems[0])
    return _suggestion(request, "score your own cases", "predict", "CASES", "--run", run.short_id, *system)


def _suggestion(request: Request, purpose: str, *arguments: str) -> str:
    store = () if request.store == Request.store else ("--store", request.store)
    return f"Next, {purpose}: {shlex.join(['storycloze', *arguments, *store])}"
