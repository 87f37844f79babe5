"""Lin et al. 2017: three kinds of relation between the parts of an ending and its story, with learned weights."""

from statistics import fmean

import numpy as np

from common.cases import Case
from common.job import Job
from model.baselines.content import Content, ContentReader, count_in_order, ordered_pmi
from model.baselines.logistic import Learned, Logistic, Standardised

RELATIONS = ("events", "entities", "sentiment")


def _parts(sentence: Content, relation: str) -> list[str]:
    return {"events": sentence.events, "entities": sentence.entities, "sentiment": [sentence.polarity]}[relation]


class Relations(Standardised):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._reader = ContentReader(job)

    def learn_from_text(self) -> Learned:
        stories = self._reader.of_training_stories()
        return {
            relation: count_in_order([_parts(sentence, relation) for sentence in story] for story in stories)
            for relation in RELATIONS
        }

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return np.array([_row(story, ending, learned) for story, ending in self._reader.of_cases(cases)])


def _row(story: list[Content], ending: Content, learned: Learned) -> list[float]:
    """Each part of the ending is set against the whole story, and against its last sentence."""
    row = [ending.sentiment, ending.sentiment * story[-1].sentiment]
    for relation in RELATIONS:
        for sentences in (story, story[-1:]):
            premises = [part for sentence in sentences for part in _parts(sentence, relation)]
            strengths = [
                [ordered_pmi(learned[relation], premise, part) for premise in premises] or [0.0]
                for part in _parts(ending, relation)
            ] or [[0.0]]
            row += [fmean(map(max, strengths)), fmean(map(fmean, strengths))]
    return row


class Lin(Logistic):
    def __init__(self, job: Job) -> None:
        super().__init__(job, [Relations(job)])
