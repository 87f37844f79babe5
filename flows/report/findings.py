"""The page's tables of accuracy, of how much each system uses the story, and of generated endings.

A system's headline rule is its default way to score an ending. "The paper" is Wang et al. 2019.
"""

import re
from typing import Any

import numpy as np
from sacrebleu import BLEU

from common.redaction import redact
from common.tables import SPLITS
from flows.config.systems import ENDING_ONLY
from flows.graph.stage import StageId
from flows.report.links import LinkedText, case_link
from flows.report.outcomes import Outcomes, Results, mean_accuracy
from flows.report.provenance import without_location
from flows.report.statistics import Comparison
from flows.report.tables import Manifests, Row, overlap_note, p_value
from model.evaluation.results import Metric
from pipelines.overlap.finder import Overlap

# BLEU-2 and BLEU-4 in the paper's Table 5.
PUBLISHED_BLEU = {
    "scratch": "38.8, 33.8",
    "scratch-mean": "37.2, 32.2",
    "scratch-geometric": "41.4, 33.4",
    "scratch-arithmetic": "37.0, 32.9",
    "scratch-no-token-weights": "41.0, 34.2",
    "scratch-no-sentence-weights": "42.3, 35.1",
    "scratch-reweighted": "44.1, 39.2",
}


def with_interval(metric: Metric | None) -> str:
    """Formats an accuracy in percent with its 95% interval, such as `59.4 (57.2–61.6)`."""
    if not metric:
        return ""
    percentages = (100 * metric[name] for name in ("accuracy", "ci_low", "ci_high"))
    return "{:.1f} ({:.1f}–{:.1f})".format(*percentages) + overlap_note(metric)


def with_difference(comparison: Comparison) -> str:
    points = (100 * share for share in (comparison.difference, comparison.ci_low, comparison.ci_high))
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*points)


def published_accuracies(published: dict[str, str]) -> dict[str, float]:
    """Returns the first number in each system's `published` setting, as an accuracy from 0 to 1."""
    matches = {system: re.match(r"\d+(\.\d+)?", text) for system, text in published.items()}
    return {system: float(match[0]) / 100 for system, match in matches.items() if match}


def accuracy_rows(results: Results, published: dict[str, str], supervised: bool) -> list[Row]:
    """Returns the validation and test accuracy of either the supervised or the unsupervised systems, one per row."""
    metrics = [metric for metric in results.metrics if metric["supervised"] == supervised and metric["split"] in SPLITS]
    headlines = {(metric["system"], metric["split"]): metric for metric in metrics if metric["headline"]}
    test_by_mean_rule = {
        metric["system"]: metric for metric in metrics if (metric["rule"], metric["split"]) == ("mean", "test")
    }
    rows = []
    for system in dict.fromkeys(metric["system"] for metric in metrics):
        test = headlines.get((system, "test"))
        validation = headlines.get((system, "validation"))
        headline = test or validation or {}
        seeds = headline["by_seed"]
        rows.append(
            {
                "system": system,
                "rule": headline["rule"],
                "test": with_interval(test),
                "published": published.get(system, ""),
                "test (mean rule)": with_interval(test_by_mean_rule.get(system)),
                "validation": with_interval(validation),
                "by seed": ", ".join(f"{100 * accuracy:.1f}" for accuracy in seeds) if len(seeds) > 1 else "",
            }
        )
    filled_columns = {column for row in rows for column, cell in row.items() if cell}
    return [{column: cell for column, cell in row.items() if column in filled_columns} for row in rows]


def story_use_rows(outcomes: Outcomes) -> list[Row]:
    """Returns a row for each system that ran the shuffled-context control, where each case gets a wrong story."""
    return [row for row in control_rows(outcomes) if row["gain"]]


def control_rows(outcomes: Outcomes) -> list[Row]:
    """Returns a row for each system, with its accuracy and, if it ran the shuffled-context control, that accuracy."""
    if not outcomes.answers:
        return []
    bow_is_wrong = ~outcomes.right(ENDING_ONLY)[0] if ENDING_ONLY in outcomes.headline else np.zeros(0, bool)
    rows = []
    for system in outcomes.systems:
        right = outcomes.right(system)
        gain = outcomes.story_gains.get(system)
        control = mean_accuracy(outcomes.right(system, choice="swapped_choice")) if gain else None
        row = {
            "system": system,
            "rule": outcomes.headline[system],
            "own story": with_interval(outcomes.figure(system)),
            "shuffled context": with_interval(control) or "not run",
            "gain": with_difference(gain) if gain else "",
            "p": p_value(gain.p) if gain else "",
        }
        if bow_is_wrong.any():
            row[f"the {bow_is_wrong.sum():,} cases that bow gets wrong"] = with_interval(
                mean_accuracy(right[:, bow_is_wrong])
            )
        rows.append(row)
    return rows


def overlap_rows(outcomes: Outcomes, overlaps: list[Overlap]) -> list[Row]:
    return [
        {
            "case": LinkedText(case_link(outcomes.name, outcomes.cases[index].id)),
            "file": without_location(redact(file)),
            "document": document,
            "shared words": words,
        }
        for index, file, document, words in overlaps
    ]


def clean_rows(outcomes: Outcomes, clean: np.ndarray) -> list[Row]:
    """Returns each system's accuracy on all cases, and on those that are not in the training text."""
    return [
        {
            "system": system,
            "all cases": with_interval(mean_accuracy(outcomes.right(system))),
            "clean cases": with_interval(mean_accuracy(outcomes.right(system)[:, clean])),
        }
        for system in (outcomes.systems if outcomes.answers and clean.any() else ())
    ]


def bleu_rows(results: Results) -> list[Row]:
    cases = results.main.cases
    answers = results.main.answers
    if not answers:
        return []
    right_endings = [case.joined().endings[answer - 1] for case, answer in zip(cases, answers, strict=True)]
    rows = []
    for system in results.systems:
        if generated := results.details[system].get("generated"):
            row = {"system": system, "n": f"{len(generated):,}"}
            for order in (2, 4):
                bleu = BLEU(lowercase=True, max_ngram_order=order, force=True)
                row[f"BLEU-{order}"] = f"{bleu.corpus_score(generated, [right_endings[: len(generated)]]).score:.1f}"
            rows.append(row | {"published": PUBLISHED_BLEU.get(system, "")})
    return rows


def negatives_sweep(outcomes: Outcomes, manifests: Manifests) -> list[dict[str, Any]]:
    """Returns `hlstm-d`'s accuracy and margin for each number of negative examples, as in the paper's Figure 4.

    The margin is the mean gap between the first two endings' scores.
    """
    points = []
    for name in outcomes.systems if outcomes.answers else ():
        if re.fullmatch(r"hlstm-d(-\d+)?", name) and (trained := manifests.get(StageId("finetune", variant=name).name)):
            margins = [abs(scores[0] - scores[1]) for seed in outcomes.column("scores", name) for scores in seed]
            point = {"negatives": trained.settings["finetune.negatives"], "margin": np.mean(margins)}
            points.append(point | mean_accuracy(outcomes.right(name)))
    return sorted(points, key=lambda point: point["negatives"])


def case_extras(results: Results) -> dict[str, dict[str, Any]]:
    """Returns each set's generated endings, explanations and lists of cases, for the page's case browser."""
    details = {system: results.details[system] for system in results.systems}
    generated = [[system, detail["generated"]] for system, detail in details.items() if detail.get("generated")]
    extras: dict[str, dict[str, Any]] = {name: {} for name in results.sets}
    extras[results.main.name]["generated"] = generated
    for name, overlaps in results.overlaps.items():
        extras[name]["lists"] = {"in the training text": [overlap.case for overlap in overlaps]} if overlaps else {}
    for system_details in details.values():
        for name, explained in system_details["explained_sets"].items():
            if explained:
                extras[name].setdefault("explained", explained)
    return extras
