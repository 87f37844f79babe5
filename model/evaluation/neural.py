"""The system of a fine-tuned network."""

from functools import partial
from itertools import islice
from typing import Any

import torch

from common.cases import Case
from common.job import Job
from model.data.chains import Chain
from model.evaluation.explanations import explain
from model.evaluation.generation import beam_search
from model.evaluation.rules import language_model_scores
from model.evaluation.scoring import likelihoods
from model.evaluation.system import Scores, System, batches_of, by_case
from model.folder import load_model
from model.hardware import choose_device
from model.networks.base import Generative
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import ComputeSettings, EvaluateSettings


class Neural(System):
    sees_parts = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        network, tokenizer = load_model(job.inputs["finetune"], job.users_files)
        self.batcher = network.scoring_batcher(tokenizer, choose_device(job.section("compute", ComputeSettings).device))
        self.network = network.to(self.batcher.device)

    @torch.no_grad()
    def score(self, cases: list[Case]) -> Scores:
        if isinstance(self.network, Generative):
            return language_model_scores(cases, partial(likelihoods, self.network, self.batcher))
        scores = []
        for batch in batches_of([case.joined() for case in cases]):
            chains = [Chain(case.context, [(len(case.context), ending) for ending in case.endings]) for case in batch]
            scores += by_case(self.network(self.batcher.send(self.batcher(chains))).tolist(), batch)
        return {"score": scores}

    def details(self, cases: list[Case]) -> dict[str, Any]:
        network, settings = self.network, self.job.section("evaluate", EvaluateSettings)
        if not isinstance(network, HierarchicalNetwork):
            return {}
        written = (beam_search(network, self.batcher, case.context, 1) for case in islice(cases, settings.generated))
        return {"generated": list(map(self.batcher.tokenizer.decode, written))}

    def explanations(self, cases: list[Case]) -> list[Any]:
        if not isinstance(self.network, HierarchicalNetwork):
            return []
        count = self.job.section("evaluate", EvaluateSettings).explained
        return [explain(self.network, self.batcher, case.joined()) for case in cases[:count]]
