"""Chaturvedi et al. 2017: logistic regression on the sequence of events, the course of sentiment, and the topic."""

import math
from collections import Counter
from statistics import fmean

import numpy as np

from common.cases import Case
from common.job import Job
from model.baselines.content import Content, ContentReader, count_in_order, ordered_pmi, polarity_of
from model.baselines.logistic import Learned, Logistic, Standardised, TfIdf
from model.baselines.vectors import WordVectors

POLARITIES = "-=+"


def _courses(story: list[Content]) -> list[str]:
    """Ever longer views of its sentiment: its climax, its body and that, and its opening and both. And the whole."""
    opening, climax = story[0].polarity, story[-1].polarity
    body = polarity_of(sum(sentence.sentiment for sentence in story[1:-1]))
    whole = polarity_of(sum(sentence.sentiment for sentence in story))
    return [climax, body + climax, opening + body + climax, f"whole {whole}"]


class Aspects(Standardised):
    def __init__(self, job: Job, vectors: WordVectors) -> None:
        super().__init__()
        self._reader, self._vectors = ContentReader(job), vectors

    def learn_from_text(self) -> Learned:
        stories = [story for story in self._reader.of_training_stories() if len(story) > 1]
        transitions = Counter(course + story[-1].polarity for story in stories for course in _courses(story[:-1]))
        events = count_in_order([sentence.events for sentence in story] for story in stories)
        return {"events": events, "transitions": dict(transitions)}

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return np.array(
            [
                [*_events(story, ending, learned), *_sentiment(story, ending, learned), *self._topic(story, ending)]
                for story, ending in self._reader.of_cases(cases)
            ]
        )

    def _topic(self, story: list[Content], ending: Content) -> list[float]:
        """How near the ending's nouns and verbs are to the nearest of the story's."""
        before = " ".join(word for sentence in story for word in (*sentence.events, *sentence.entities))
        after = " ".join([*ending.events, *ending.entities])
        nearest = (self._vectors.of(after) @ self._vectors.of(before).T).max(1)
        return [nearest.mean(), nearest.max()]


def _events(story: list[Content], ending: Content, learned: Learned) -> list[float]:
    """How well the ending's events follow those of the last sentence, of the last two, and of them all."""
    row = []
    for sentences in (story[-1:], story[-2:], story):
        before = [event for sentence in sentences for event in sentence.events]
        strengths = [ordered_pmi(learned["events"], earlier, later) for earlier in before for later in ending.events]
        row.append(fmean(strengths or [0.0]))
    return row


def _sentiment(story: list[Content], ending: Content, learned: Learned) -> list[float]:
    """The log-probability of the ending's polarity after each course."""
    row = [ending.sentiment, *(ending.sentiment * sentence.sentiment for sentence in (story[0], story[-1]))]
    for course in _courses(story):
        counts = {polarity: 1 + learned["transitions"].get(course + polarity, 0) for polarity in POLARITIES}
        row.append(math.log(counts[ending.polarity] / sum(counts.values())))
    return row


class Chaturvedi(Logistic):
    def __init__(self, job: Job) -> None:
        vectors = WordVectors(job.inputs["vectors"])
        super().__init__(job, [Aspects(job, vectors), TfIdf()])
        self.note = vectors.note
