"""What the systems with linguistic features see of a sentence, and what they count on ROCStories."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import combinations, product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from spacy.tokens import Doc, Token
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from common.cases import Case
from common.job import Job
from model.baselines.logistic import Learned, Logistic, Standardised, TfIdf
from model.baselines.settings import ChainsSettings
from model.baselines.tagging import load_tagger
from model.baselines.vectors import WordVectors
from model.data.chains import sample_chains, sources_in
from model.evaluation.system import by_case, endings_of

NEGATIONS, NEGATION_REACH = {"not", "n't", "never", "no"}, 3
# VADER's own threshold.
LEAST_POLAR = 0.05
# A pair that is expected this often counts for half of its PMI.
SMOOTHING = 2.0
POLARITIES = "-=+"
RELATIONS = ("events", "entities", "sentiment")


class Content(NamedTuple):
    text: str
    # Verbs' lemmas, such as "not want".
    events: list[str]
    # Nouns' lemmas.
    entities: list[str]
    # From -1 to 1.
    sentiment: float

    @property
    def polarity(self) -> str:
        return polarity_of(self.sentiment)


def polarity_of(sentiment: float) -> str:
    if abs(sentiment) < LEAST_POLAR:
        return "="
    return "+" if sentiment > 0 else "-"


class ContentReader:
    def __init__(self, job: Job) -> None:
        self._job, self._tagger, self._lexicon = job, load_tagger(job, "parser"), SentimentIntensityAnalyzer()
        self._stories: list[list[Content]] = []

    def of_cases(self, cases: list[Case]) -> list[tuple[list[Content], Content]]:
        """For each ending, its story and itself."""
        stories = self._of_passages([case.context or [""] for case in cases])
        endings = by_case(map(self._content, self._tagger.pipe(endings_of(cases))), cases)
        return [(story, ending) for story, its_endings in zip(stories, endings, strict=True) for ending in its_endings]

    def of_training_stories(self) -> list[list[Content]]:
        if not self._stories:
            sentences = self._job.section("chains", ChainsSettings).sample_sentences
            chains = sample_chains(sources_in(self._job.inputs["stories"], "train"), sentences)
            self._stories = self._of_passages([[*chain.context, chain.targets[-1][1]] for chain in chains])
        return self._stories

    def _of_passages(self, passages: list[list[str]]) -> list[list[Content]]:
        tagged = iter(self._tagger.pipe(sentence for passage in passages for sentence in passage))
        return [[self._content(next(tagged)) for _ in passage] for passage in passages]

    def _content(self, sentence: Doc) -> Content:
        return Content(
            sentence.text,
            events=[_event(word) for word in sentence if word.pos_ == "VERB"],
            entities=[word.lemma_.lower() for word in sentence if word.pos_ == "NOUN"],
            sentiment=self._lexicon.polarity_scores(sentence.text)["compound"],
        )


def _event(verb: Token) -> str:
    before = verb.doc[max(0, verb.i - NEGATION_REACH) : verb.i]
    is_negated = any(word.lower_ in NEGATIONS for word in before)
    return f"not {verb.lemma_.lower()}" if is_negated else verb.lemma_.lower()


def count_in_order(stories: Iterable[list[list[str]]]) -> dict[str, Any]:
    """How often one item is in an earlier sentence of a story than another. A story is its sentences' items."""
    pairs: defaultdict[str, Counter[str]] = defaultdict(Counter)
    as_later: Counter[str] = Counter()
    for story in stories:
        for earlier_items, later_items in combinations(story, 2):
            for earlier, later in product(earlier_items, later_items):
                pairs[earlier][later] += 1
                as_later[later] += 1
    return {
        "pairs": {earlier: dict(later) for earlier, later in pairs.items()},
        "as_earlier": {earlier: later.total() for earlier, later in pairs.items()},
        "as_later": dict(as_later),
        "total": as_later.total(),
    }


def ordered_pmi(counts: dict[str, Any], earlier: str, later: str) -> float:
    """Near 0 for items that are rare or unknown."""
    seen = counts["pairs"].get(earlier, {}).get(later, 0)
    expected = counts["as_earlier"].get(earlier, 0) * counts["as_later"].get(later, 0) / max(counts["total"], 1)
    return math.log((seen + SMOOTHING) / (expected + SMOOTHING))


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
    """Chaturvedi et al. 2017 use the sequence of events, the sentiment trajectory and the topic."""

    def __init__(self, job: Job) -> None:
        vectors = WordVectors(job.inputs["vectors"])
        super().__init__(job, [Aspects(job, vectors), TfIdf()])
        self.note = vectors.note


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
    """Lin et al. 2017 weigh three kinds of relation between the parts of an ending and its story."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, [Relations(job)])
