"""Implements the two baselines that run logistic regression on a story's events, entities and sentiment."""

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
from common.job import Config
from model.baselines.logistic import DenseFeatures, Learned, Logistic, TfIdf
from model.baselines.settings import ChainsSettings
from model.baselines.tagging import load_tagger
from model.baselines.vectors import WordVectors
from model.data.chains import sample_chains, sources_in
from model.evaluation.system import by_case, endings_of

NEGATIONS = {"not", "n't", "never", "no"}
# A verb is negated if a negation occurs among this many tokens before it.
NEGATION_WINDOW = 3
# A sentiment score closer to 0 than this is neutral. The VADER sentiment analyser uses the same threshold.
MIN_POLARITY = 0.05
# Added to a pair's observed and expected counts, which shrinks the PMI of rare pairs towards 0.
SMOOTHING = 2.0
# The symbols for negative, neutral and positive sentiment.
POLARITIES = "-=+"
RELATIONS = ("events", "entities", "sentiment")


class Sentence(NamedTuple):
    text: str
    # Verb lemmas, with any negation, such as "not want".
    events: list[str]
    # Noun lemmas.
    entities: list[str]
    # From -1 to 1.
    sentiment: float

    @property
    def polarity(self) -> str:
        return polarity_of(self.sentiment)


def polarity_of(sentiment: float) -> str:
    if abs(sentiment) < MIN_POLARITY:
        return "="
    return "+" if sentiment > 0 else "-"


class SentenceAnalyser:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._tagger = load_tagger(config, "parser")
        self._lexicon = SentimentIntensityAnalyzer()
        self._stories: list[list[Sentence]] = []

    def analyse_cases(self, cases: list[Case]) -> list[tuple[list[Sentence], Sentence]]:
        """Returns a (story, ending) pair for each candidate ending of each case."""
        stories = self._analyse_passages([case.context or [""] for case in cases])
        endings = by_case(map(self._analyse, self._tagger.pipe(endings_of(cases))), cases)
        return [(story, ending) for story, its_endings in zip(stories, endings, strict=True) for ending in its_endings]

    def training_stories(self) -> list[list[Sentence]]:
        if not self._stories:
            sentences = self._config.section("chains", ChainsSettings).sample_sentences
            chains = sample_chains(sources_in(self._config.inputs["stories"], "train"), sentences)
            self._stories = self._analyse_passages([[*chain.context, chain.targets[-1][1]] for chain in chains])
        return self._stories

    def _analyse_passages(self, passages: list[list[str]]) -> list[list[Sentence]]:
        tagged = iter(self._tagger.pipe(sentence for passage in passages for sentence in passage))
        return [[self._analyse(next(tagged)) for _ in passage] for passage in passages]

    def _analyse(self, sentence: Doc) -> Sentence:
        return Sentence(
            sentence.text,
            events=[_event(word) for word in sentence if word.pos_ == "VERB"],
            entities=[word.lemma_.lower() for word in sentence if word.pos_ == "NOUN"],
            sentiment=self._lexicon.polarity_scores(sentence.text)["compound"],
        )


def _event(verb: Token) -> str:
    before = verb.doc[max(0, verb.i - NEGATION_WINDOW) : verb.i]
    is_negated = any(word.lower_ in NEGATIONS for word in before)
    return f"not {verb.lemma_.lower()}" if is_negated else verb.lemma_.lower()


def count_ordered_pairs(stories: Iterable[list[list[str]]]) -> dict[str, Any]:
    """Counts each pair of items (a, b) in which a occurs in an earlier sentence of a story than b.

    Each sentence is a list of items, such as its events.
    """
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
    """Returns the smoothed PMI of two items in this order, which is near 0 if the items are rare or unknown."""
    observed = counts["pairs"].get(earlier, {}).get(later, 0)
    expected = counts["as_earlier"].get(earlier, 0) * counts["as_later"].get(later, 0) / max(counts["total"], 1)
    return math.log((observed + SMOOTHING) / (expected + SMOOTHING))


def _trajectories(story: list[Sentence]) -> list[str]:
    """Returns the story's four sentiment trajectories, each a string of polarities.

    The opening is the first sentence, the climax is the last sentence, and the body is everything in between. A neutral
    opening, a negative body and a positive climax give `["+", "-+", "=-+", "whole +"]`, if the total is positive.
    """
    opening = story[0].polarity
    climax = story[-1].polarity
    body = polarity_of(sum(sentence.sentiment for sentence in story[1:-1]))
    whole = polarity_of(sum(sentence.sentiment for sentence in story))
    return [climax, body + climax, opening + body + climax, f"whole {whole}"]


class ChaturvediFeatures(DenseFeatures):
    def __init__(self, config: Config, vectors: WordVectors) -> None:
        super().__init__()
        self._analyser = SentenceAnalyser(config)
        self._vectors = vectors

    def learn_from_text(self) -> Learned:
        stories = [story for story in self._analyser.training_stories() if len(story) > 1]
        transitions = Counter(
            trajectory + story[-1].polarity for story in stories for trajectory in _trajectories(story[:-1])
        )
        events = count_ordered_pairs([sentence.events for sentence in story] for story in stories)
        return {"events": events, "transitions": dict(transitions)}

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return np.array(
            [
                [
                    *_event_features(story, ending, learned),
                    *_sentiment_features(story, ending, learned),
                    *self._topic_features(story, ending),
                ]
                for story, ending in self._analyser.analyse_cases(cases)
            ]
        )

    def _topic_features(self, story: list[Sentence], ending: Sentence) -> list[float]:
        """Matches each noun or verb of the ending to the most similar noun or verb of the story.

        Returns the mean and the maximum of those similarities.
        """
        story_words = " ".join(word for sentence in story for word in (*sentence.events, *sentence.entities))
        ending_words = " ".join([*ending.events, *ending.entities])
        best_similarities = (self._vectors.lookup(ending_words) @ self._vectors.lookup(story_words).T).max(1)
        return [best_similarities.mean(), best_similarities.max()]


def _event_features(story: list[Sentence], ending: Sentence, learned: Learned) -> list[float]:
    """Returns the ending's mean event PMI with the last sentence, the last two, and the whole story."""
    row = []
    for sentences in (story[-1:], story[-2:], story):
        story_events = [event for sentence in sentences for event in sentence.events]
        pmis = [ordered_pmi(learned["events"], earlier, later) for earlier in story_events for later in ending.events]
        row.append(fmean(pmis or [0.0]))
    return row


def _sentiment_features(story: list[Sentence], ending: Sentence, learned: Learned) -> list[float]:
    """Returns the ending's sentiment features.

    They are its sentiment, the product of that with the sentiment of the first and of the last sentence, and the
    log-probability of its polarity given each of the story's trajectories.
    """
    row = [ending.sentiment, *(ending.sentiment * sentence.sentiment for sentence in (story[0], story[-1]))]
    for trajectory in _trajectories(story):
        counts = {polarity: 1 + learned["transitions"].get(trajectory + polarity, 0) for polarity in POLARITIES}
        row.append(math.log(counts[ending.polarity] / sum(counts.values())))
    return row


class Chaturvedi(Logistic):
    """Chaturvedi et al. 2017 use the sequence of events, the sentiment trajectory and the topic."""

    def __init__(self, config: Config) -> None:
        vectors = WordVectors(config.inputs["vectors"])
        super().__init__(config, [ChaturvediFeatures(config, vectors), TfIdf()])
        self.note = vectors.note


def _items_for(sentence: Sentence, relation: str) -> list[str]:
    """Returns the items of the sentence that `relation` compares: its events, its entities or its polarity."""
    return {"events": sentence.events, "entities": sentence.entities, "sentiment": [sentence.polarity]}[relation]


class LinFeatures(DenseFeatures):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self._analyser = SentenceAnalyser(config)

    def learn_from_text(self) -> Learned:
        stories = self._analyser.training_stories()
        return {
            relation: count_ordered_pairs([_items_for(sentence, relation) for sentence in story] for story in stories)
            for relation in RELATIONS
        }

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return np.array(
            [_pmi_features(story, ending, learned) for story, ending in self._analyser.analyse_cases(cases)]
        )


def _pmi_features(story: list[Sentence], ending: Sentence, learned: Learned) -> list[float]:
    """Returns sentiment features, and for each relation the ending's PMI with the story and with its last sentence."""
    row = [ending.sentiment, ending.sentiment * story[-1].sentiment]
    for relation in RELATIONS:
        for sentences in (story, story[-1:]):
            story_items = [item for sentence in sentences for item in _items_for(sentence, relation)]
            pmis = [
                [ordered_pmi(learned[relation], story_item, item) for story_item in story_items] or [0.0]
                for item in _items_for(ending, relation)
            ] or [[0.0]]
            row += [fmean(map(max, pmis)), fmean(map(fmean, pmis))]
    return row


class Lin(Logistic):
    """Lin et al. 2017 weigh three kinds of relation between an ending and its story: events, entities and sentiment."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, [LinFeatures(config)])
