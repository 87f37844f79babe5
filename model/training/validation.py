"""Measures accuracy on the validation set during training. The accuracy is only logged and affects no decision."""

from dataclasses import dataclass, replace
from typing import Self

from torch import nn

from common.cases import Case, choose, correct_choices
from common.job import Job
from common.tables import read_answers, read_set, set_names
from model.data.batches import Batcher
from model.evaluation.neural import network_scores
from model.networks.base import Network
from model.tokenizer import NO_LIMIT

# At most this many cases (stories with candidate endings) are scored. Both Story Cloze validation sets are smaller.
MAX_CASES = 2000


@dataclass(frozen=True)
class ValidationSet:
    cases: list[Case]
    answers: list[int]
    batcher: Batcher

    @classmethod
    def read(cls, job: Job, batcher: Batcher) -> Self:
        """Reads up to MAX_CASES validation cases. The result is empty if the job has no labelled validation set."""
        cloze = job.inputs.get("cloze", "")
        answers = read_answers(cloze, "validation") if cloze and "validation" in set_names(cloze) else None
        cases = read_set(cloze, "validation") if answers else []
        return cls(cases[:MAX_CASES], (answers or [])[:MAX_CASES], replace(batcher, max_tokens=NO_LIMIT))

    def measure(self, network: nn.Module) -> dict[str, float]:
        if not self.cases or not isinstance(network, Network):
            return {}
        default_rule_scores, *_ = network_scores(network.eval(), self.batcher, self.cases).values()
        network.train()
        graded = zip(self.cases, default_rule_scores, self.answers, strict=True)
        correct = sum(choose(case, scores) in correct_choices(case, answer) for case, scores, answer in graded)
        return {"validation_accuracy": correct / len(self.cases)}
