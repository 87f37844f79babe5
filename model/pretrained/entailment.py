"""The system of an inference model as it is: the right ending is the one that the story least contradicts."""

from common.cases import Case
from common.job import Job
from model.evaluation.system import Scores, System, by_case
from model.pretrained.inference import InferenceModel


class Entailment(System):
    sees_parts = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._model = InferenceModel(job)
        self.note, self.contaminated = self._model.note, self._model.contaminated

    def truncates(self, case: Case) -> bool:
        return self._model.truncates(case)

    def score(self, cases: list[Case]) -> Scores:
        entailment, neutral, contradiction = self._model.read(cases).logits.double().log_softmax(1).T
        by_rule = {
            # A right ending adds something new, so it is neutral as often as it is entailed.
            "consistency": (entailment + neutral) / 2 - contradiction,
            "least-contradiction": -contradiction,
            "entailment-less-contradiction": entailment - contradiction,
            "most-entailment": entailment,
        }
        return {rule: by_case(scores.tolist(), cases) for rule, scores in by_rule.items()}
