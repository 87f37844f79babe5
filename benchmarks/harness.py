"""Compares the speed of `pretrained-lm` with lm-evaluation-harness, under the scoring rules `acc` and `pmi`.

The harness computes only the log-likelihoods that `acc` needs. `pmi` also scores each ending without its story.
"""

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
from model.evaluation.scorers import TRIAL_CASE
from model.evaluation.system import by_case
from model.pretrained.hub import HubModel

BATCH_SIZES = (4, 8, 16, 32)
# The harness's batch size is chosen on this many cases.
TUNING_CASES = 32
# One side of the comparison: a function that scores each ending of each case (a story with its candidate endings).
Side = Callable[[list[Case]], list[list[float]]]


def ours(folder: str, rule: str) -> Side:
    model = load_system(f"hf:{folder}", device="cpu")
    return lambda cases: [by_rule["sum"] for by_rule in model.score_cases(cases, rule)]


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
    """Returns the number of cases per second, and the scores."""
    side([TRIAL_CASE])  # Warm-up: weights are read from disk when they are first used.
    began = time.perf_counter()
    scores = side(cases)
    return len(cases) / (time.perf_counter() - began), scores


def one_run(folder: str, cases: list[Case], batch_size: int) -> dict[str, Any]:
    """Times each side with a newly loaded model, so that no side reuses a score from an earlier run."""
    acc_speed, our_scores = timed(ours(folder, "acc"), cases)
    pmi_speed, _ = timed(ours(folder, "pmi"), cases)
    their_speed, their_scores = timed(harness(folder, batch_size), cases)
    pairs = list(zip(our_scores, their_scores, strict=True))
    return {
        "cases_per_second": {"acc": acc_speed, "pmi": pmi_speed, "harness": their_speed},
        "ratio": acc_speed / their_speed,
        "pmi_time_over_acc": acc_speed / pmi_speed,
        "same_choices": float(np.mean([np.argmax(our_row) == np.argmax(their_row) for our_row, their_row in pairs])),
        "largest_difference": max(float(np.abs(np.subtract(*pair)).max()) for pair in pairs),
    }


def race(model: str, cases: list[Case], count: int, runs: int) -> dict[str, Any]:
    """Finds the harness's best batch size, and then times all sides on a sample of `count` cases."""
    folder = str(HubModel("lm", model).folder())
    sample = random.Random(0).sample(cases, min(count, len(cases)))
    # The harness sorts its requests by length. Tuning on cases of similar length keeps its padding realistic.
    by_length = sorted(sample, key=lambda case: len(join_text(*case.context, *case.endings)))
    tuning_cases = by_length[max(0, len(sample) - TUNING_CASES) // 2 :][:TUNING_CASES]
    speeds = {size: timed(harness(folder, size), tuning_cases)[0] for size in BATCH_SIZES}
    batch_size = max(speeds, key=speeds.__getitem__)
    results = medians([one_run(folder, sample, batch_size) for _ in range(runs)])
    return results | {"cases": len(sample), "batch_size": batch_size, "harness_by_batch_size": speeds}
