"""Measures accuracy on the validation set during training. The accuracy is only logged and affects no decision."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Self

from torch import nn

from common.cases import Case, choose, correct_choices
from common.job import Config, Job
from common.tables import read_answers, read_set, set_names
from model.data.batches import Batcher
from model.evaluation.neural import network_scores
from model.evaluation.registry import SCORERS
from model.evaluation.system import Scores
from model.networks.base import Network, WrappedLm
from model.tokenizer import NO_LIMIT

# At most this many cases (stories with candidate endings) are scored. Both Story Cloze validation sets are smaller.
MAX_CASES = 2000
# The limits for a pretrained language model, which is much slower.
MAX_LM_CASES_ON_CPU = 100
MAX_LM_CASES_ON_GPU = 500


@dataclass(frozen=True)
class ValidationSet:
    cases: list[Case]
    answers: list[int]
    batcher: Batcher
    config: Config

    @classmethod
    def read(cls, job: Job, network: nn.Module, batcher: Batcher) -> Self:
        """Reads the first validation cases. The result is empty if the job has no labelled validation set."""
        cloze = job.inputs.get("cloze", "")
        answers = read_answers(cloze, "validation") if cloze and "validation" in set_names(cloze) else None
        cases = read_set(cloze, "validation") if answers else []
        limit = MAX_CASES
        if isinstance(network, WrappedLm):
            limit = MAX_LM_CASES_ON_CPU if batcher.device.type == "cpu" else MAX_LM_CASES_ON_GPU
        return cls(cases[:limit], (answers or [])[:limit], replace(batcher, max_tokens=NO_LIMIT), job)

    def measure(self, network: nn.Module) -> dict[str, float]:
        if not self.cases or not isinstance(network, Network | WrappedLm):
            return {}
        default_rule_scores, *_ = self._scores(network.eval()).values()
        network.train()
        graded = zip(self.cases, default_rule_scores, self.answers, strict=True)
        correct = sum(choose(case, scores) in correct_choices(case, answer) for case, scores, answer in graded)
        return {"validation_accuracy": correct / len(self.cases)}

    def _scores(self, network: Network | WrappedLm) -> Scores:
        if isinstance(network, Network):
            return network_scores(network, self.batcher, self.cases)
        # Load the class by name, because it needs optional dependencies.
        system_class = resolve_name(SCORERS["pretrained-lm"])
        # Create a new system each time, because a system caches scores, which go stale when the weights change.
        return system_class(self.config, is_tuned=True, lm=network.lm).score(self.cases)
