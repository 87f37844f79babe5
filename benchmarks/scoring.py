"""Compares the speed of `entailment` with a transformers loop and with sentence-transformers' CrossEncoder.

`benchmarks/harness.py` adds the same comparison for language models.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder

from benchmarks import harness
from benchmarks.measuring import build, command_line, medians, record
from common.cases import Case
from common.tables import read_set
from flows.api import load_system, read_cases
from flows.config.request import Request
from model.evaluation.system import by_case
from model.hardware import compute_dtype
from model.pretrained.hub import HubModel
from model.pretrained.nli import LABELS
from model.pretrained.settings import LmSettings, NliSettings

LANGUAGE_MODELS = [LmSettings().model, "HuggingFaceTB/SmolLM2-135M"]
# The number of (story, ending) pairs per batch. This is CrossEncoder's default.
BATCH_PAIRS = 32
# Time bfloat16 only if the processor supports it. Emulation is ten times slower, which would be an unfair baseline.
DTYPES = {torch.float32, compute_dtype(torch.device("cpu"), "auto")}
PRECISIONS = {str(dtype).removeprefix("torch."): dtype for dtype in DTYPES}
# One side of the comparison: a function that scores each ending of each case (a story with its candidate endings).
Side = Callable[[list[Case]], list[list[float]]]


def _pairs(cases: list[Case]) -> list[tuple[str, str]]:
    return [(" ".join(case.context), ending) for case in cases for ending in case.endings]


def _consistency(logits: np.ndarray, config: Any, cases: list[Case]) -> list[list[float]]:
    by_label = {label.lower(): logits[:, column] for column, label in config.id2label.items()}
    entailment, neutral, contradiction = (by_label[label] for label in LABELS)
    return by_case((entailment + neutral) / 2 - contradiction, cases)


def ours(folder: str) -> Side:
    model = load_system("entailment", set=[f"nli.model={folder}"])
    return lambda cases: model.score_many([(case.context, case.endings) for case in cases])


def transformers_loop(folder: str, dtype: torch.dtype) -> Side:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype).eval()

    @torch.inference_mode()
    def score(cases: list[Case]) -> list[list[float]]:
        pairs = _pairs(cases)
        batches = (pairs[start : start + BATCH_PAIRS] for start in range(0, len(pairs), BATCH_PAIRS))
        logits = [model(**tokenizer(batch, padding=True, return_tensors="pt")).logits for batch in batches]
        return _consistency(torch.cat(logits).float().numpy(), model.config, cases)

    return score


def cross_encoder(folder: str, dtype: torch.dtype) -> Side:
    model = CrossEncoder(folder, device="cpu", model_kwargs={"dtype": dtype})
    config = transformers.AutoConfig.from_pretrained(folder)
    return lambda cases: _consistency(np.asarray(model.predict(_pairs(cases), batch_size=BATCH_PAIRS)), config, cases)


def compare_speeds(sides: dict[str, Side], cases: list[Case]) -> dict[str, Any]:
    speeds = {}
    choices = {}
    for name, score in sides.items():
        began = time.perf_counter()
        choices[name] = np.array([np.argmax(scores) for scores in score(cases)])
        speeds[name] = len(cases) / (time.perf_counter() - began)
    ratios = {
        f"fastest_peer_{precision}": speeds["ours"] / max(speeds[name] for name in sides if name.endswith(precision))
        for precision in PRECISIONS
    }
    agreement = {name: float((chosen == choices["transformers_float32"]).mean()) for name, chosen in choices.items()}
    return {"cases_per_second": speeds, "same_choices": agreement, "ratios": ratios}


def race_inference(model: str, cases: list[Case], runs: int) -> dict[str, Any]:
    folder = str(HubModel("nli", model).folder())
    sides = {"ours": ours(folder)}
    for precision, dtype in PRECISIONS.items():
        sides[f"transformers_{precision}"] = transformers_loop(folder, dtype)
        sides[f"cross_encoder_{precision}"] = cross_encoder(folder, dtype)
    compare_speeds(sides, cases[:2])  # Warm-up: weights are read from disk when they are first used.
    return medians([compare_speeds(sides, cases) for _ in range(runs)]) | {"model": model, "cases": len(cases)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--model", default=NliSettings().model, help="the NLI model, as in the setting nli.model")
    parser.add_argument("--lm", nargs="+", default=LANGUAGE_MODELS, help="language models, as in the setting lm.model")
    parser.add_argument("--cases", type=int, default=256, help="number of cases from each set")
    parser.add_argument(
        "--hellaswag", type=Path, help="the HellaSwag file; default: any hellaswag*.jsonl under DATA/.."
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as store:
        cloze = build(Request(stages=["cloze"], data=arguments.data, store=store))["cloze"]
        cases = read_set(cloze, "validation")
    results = race_inference(arguments.model, cases[: arguments.cases], arguments.runs)
    sets = {"story_cloze": cases}
    if hellaswag := arguments.hellaswag or next(Path(arguments.data).parent.rglob("hellaswag*.jsonl"), None):
        sets["hellaswag"] = read_cases(hellaswag)
    by_model = {
        lm: {name: harness.race(lm, case_set, arguments.cases, arguments.runs) for name, case_set in sets.items()}
        for lm in arguments.lm
    }
    races = [race for by_set in by_model.values() for race in by_set.values()]
    results["ratios"]["harness"] = min(race["ratio"] for race in races)
    results["ratios"]["pmi_time_over_acc"] = max(race["pmi_time_over_acc"] for race in races)
    libraries = ["torch", "transformers", "sentence-transformers", "lm-eval"]
    record(arguments.out, libraries, results | {"language_models": by_model})


if __name__ == "__main__":
    main()
