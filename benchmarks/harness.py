"""Compares the speed of `pretrained-lm` with lm-evaluation-harness, on the log-likelihoods that `acc` needs."""

import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.measuring import medians
from common.cases import Case, join_text
from flows.api import load_system
from model.evaluation.system import by_case
from model.pretrained.hub import HubModel

BATCH_SIZES = (2, 4, 8, 16, 32)
# One side of the comparison: a function that scores each ending of each case (a story with its candidate endings).
Side = Callable[[list[Case]], list[list[float]]]


def ours(folder: str) -> Side:
    model = load_system(f"hf:{folder}", device="cpu")
    return lambda cases: [by_rule["sum"] for by_rule in model.score_cases(cases, "acc")]


def harness(folder: str, batch_size: int) -> Side:
    model = HFLM(folder, device="cpu", dtype="float32", batch_size=batch_size)

    def score(cases: list[Case]) -> list[list[float]]:
        requests = [
            Instance("loglikelihood", {}, (join_text(*case.context, case.question, case.lead_in), f" {ending}"), 0)
            for case in cases
            for ending in case.endings
        ]
        return by_case((total for total, _ in model.loglikelihood(requests, disable_tqdm=True)), cases)

    return score


def timed(side: Side, cases: list[Case]) -> tuple[float, list[list[float]]]:
    began = time.perf_counter()
    scores = side(cases)
    return len(cases) / (time.perf_counter() - began), scores


def race(model: str, cases: list[Case], count: int, runs: int) -> dict[str, Any]:
    """Finds the harness's best batch size on half of a sample of the cases, and then times both sides alternately."""
    folder = str(HubModel("lm", model).folder())
    sample = random.Random(0).sample(cases, min(count, len(cases)))
    speeds = {}
    for size in BATCH_SIZES:
        side = harness(folder, size)
        side(sample[:1])  # Warm-up: weights are read from disk when they are first used.
        speeds[size], _ = timed(side, sample[: len(sample) // 2 + 1])
    best_batch_size = max(speeds, key=speeds.__getitem__)
    our_side = ours(folder)
    their_side = harness(folder, best_batch_size)
    results = []
    for side in (our_side, their_side):
        side(sample[:1])
    for _ in range(runs):
        our_speed, our_scores = timed(our_side, sample)
        their_speed, their_scores = timed(their_side, sample)
        pairs = list(zip(our_scores, their_scores, strict=True))
        results.append(
            {
                "cases_per_second": {"storycloze": our_speed, "harness": their_speed},
                "ratio": our_speed / their_speed,
                "same_choices": float(
                    np.mean([np.argmax(our_row) == np.argmax(their_row) for our_row, their_row in pairs])
                ),
                "largest_difference": max(float(np.abs(np.subtract(*pair)).max()) for pair in pairs),
            }
        )
    return medians(results) | {"cases": len(sample), "batch_size": best_batch_size, "harness_by_batch_size": speeds}
