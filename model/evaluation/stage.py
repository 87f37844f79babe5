"""The `evaluate` stage."""

from common.job import Counts, Job, Progress
from common.tables import read_cases
from model.data.batches import Batcher
from model.evaluation.results import Results
from model.evaluation.rules import HEADLINE_RULE, RULES
from model.evaluation.scoring import likelihoods
from model.folder import load_model
from model.hardware import choose_device
from model.settings import ComputeSettings


def evaluate(job: Job) -> Counts:
    network, tokenizer = load_model(job.inputs["finetune"])
    device = choose_device(job.section("compute", ComputeSettings).device)
    batcher = Batcher(tokenizer, network.settings.max_tokens, device)
    sets = read_cases(job.inputs["cloze"])
    progress = Progress(sum(map(len, sets.values())), "cases")
    results = Results("hlstm", HEADLINE_RULE)
    for split, cases in sets.items():
        scores = []
        for endings in likelihoods(network.to(device), batcher, cases):
            scores.append([ending.scores() for ending in endings])
            progress.advance()
        results.add(split, cases, {rule: [(first[rule], second[rule]) for first, second in scores] for rule in RULES})
    results.write(job.output, job.inputs["cloze"])
    return {split: len(cases) for split, cases in sets.items()}
