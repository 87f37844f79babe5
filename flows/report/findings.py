"""The page's tables of accuracy, of how much each system uses the story, and of generated endings."""

import re
from typing import Any

import numpy as np
from sacrebleu import BLEU

from flows.configuration.systems import ENDING_ONLY
from flows.report.outcomes import Outcomes
from flows.report.tables import Manifests, Row

QUOTED = {
    "Lin et al. 2017 (supervised)": "67.0",
    "Mihaylov and Frank 2017 (supervised)": "72.4",
    "Cai et al. 2017 (supervised)": "74.7",
    "Srinivasan et al. 2018 (supervised)": "76.5",
    "Chaturvedi et al. 2017 (supervised)": "77.6",
    "LexVec": "59.9",
    "People": "100",
}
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


def with_interval(figure: dict[str, Any] | None) -> str:
    return (
        "{:.1f} ({:.1f}–{:.1f})".format(*(100 * figure[key] for key in ("accuracy", "ci_low", "ci_high")))
        if figure
        else ""
    )


def accuracy_rows(outcomes: Outcomes, published: dict[str, str], supervised: bool) -> list[Row]:
    metrics = {(metric["system"], metric["rule"], metric["split"]): metric for metric in outcomes.metrics}
    rows = []
    for name in dict.fromkeys(metric["system"] for metric in outcomes.metrics if metric["supervised"] == supervised):
        test, validation = (metrics.get((name, outcomes.headline[name], split)) for split in ("test", "validation"))
        seeds = (test or validation or {})["by_seed"]
        rows.append(
            {
                "system": name,
                "test": with_interval(test),
                "published (table)": published.get(name, ""),
                "test, the paper's rule": with_interval(metrics.get((name, "mean", "test"))),
                "validation": with_interval(validation),
                "by seed": ", ".join(f"{100 * own:.1f}" for own in seeds) if len(seeds) > 1 else "",
            }
        )
    return [{key: cell for key, cell in row.items() if any(other[key] for other in rows)} for row in rows]


def story_use_rows(outcomes: Outcomes) -> list[Row]:
    if not outcomes.answers:
        return []
    hard = ~outcomes.right(ENDING_ONLY)[0] if ENDING_ONLY in outcomes.headline else np.zeros(0, bool)
    rows = []
    for name in outcomes.systems:
        right, swapped = outcomes.right(name), outcomes.right(name, choice="swapped_choice")
        row = {
            "system": name,
            "own story": with_interval(outcomes.accuracy(right)),
            "another story": with_interval(outcomes.accuracy(swapped)),
            "gain": f"{100 * (right.mean() - swapped.mean()):+.1f}",
        }
        if hard.any():
            row[f"the {hard.sum():,} cases that bow gets wrong"] = with_interval(outcomes.accuracy(right[:, hard]))
        rows.append(row)
    return rows


def bleu_rows(outcomes: Outcomes) -> list[Row]:
    right = [case.endings[answer - 1] for case, answer in zip(outcomes.cases, outcomes.answers or [], strict=False)]
    rows = []
    for name in outcomes.systems:
        if right and (written := outcomes.details[name].get("generated")):
            measures = {f"BLEU-{n}": BLEU(lowercase=True, max_ngram_order=n, force=True) for n in (2, 4)}
            scores = {
                key: f"{own.corpus_score(written, [right[: len(written)]]).score:.1f}" for key, own in measures.items()
            }
            rows.append({"system": name, "n": f"{len(written):,}", **scores, "published": PUBLISHED_BLEU.get(name, "")})
    return rows


def negatives_sweep(outcomes: Outcomes, manifests: Manifests) -> list[dict[str, Any]]:
    """The paper's figure 4. The margin is the gap between the two endings' scores."""
    points = [
        {
            "negatives": manifests[f"finetune-{name}"]["settings"]["finetune.negatives"],
            "margin": np.abs(outcomes.column("score_1", name) - outcomes.column("score_2", name)).mean(),
            **outcomes.accuracy(outcomes.right(name)),
        }
        for name in outcomes.systems
        if outcomes.answers and re.fullmatch(r"hlstm-d(-\d+)?", name) and f"finetune-{name}" in manifests
    ]
    return sorted(points, key=lambda point: point["negatives"])


def browsable_cases(outcomes: Outcomes) -> dict[str, Any]:
    """What the page's script needs."""
    explained: list[Any] = next((own["explained"] for own in outcomes.details.values() if own.get("explained")), [])
    return {
        "cases": outcomes.cases,
        "answers": outcomes.answers,
        "choices": [[name, "".join(map(str, outcomes.column("choice", name)[0]))] for name in outcomes.systems],
        "generated": [[name, own] for name in outcomes.systems if (own := outcomes.details[name].get("generated"))],
        "explained": explained,
    }
