"""Implements narrative chains, which count how often two events of a story's protagonist occur together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, permutations
from statistics import fmean
from typing import NamedTuple

from spacy.tokens import Doc

from common.cases import Case
from common.events import Progress
from common.job import Config
from common.plurals import counted
from model.baselines.settings import ChainsSettings
from model.baselines.tagging import load_tagger
from model.evaluation.system import Learner, Scores

ROLES = {"nsubj": "subject", "dobj": "object", "nsubjpass": "object"}
SUBJECT_PRONOUN_OF = {"me": "i", "us": "we", "them": "they", "him": "he", "her": "she"}


class Mention(NamedTuple):
    """A subject or object of a verb. "Tom bought it" has `Mention("tom", True, "buy subject")`, and one for "it"."""

    who: str
    is_name: bool
    # A verb and a grammatical role, such as "buy subject".
    event: str


def mentions(sentence: Doc) -> list[Mention]:
    return [
        Mention(
            SUBJECT_PRONOUN_OF.get(word.lower_, word.lower_),
            word.pos_ == "PROPN",
            f"{word.head.lemma_.lower()} {ROLES[word.dep_]}",
        )
        for word in sentence
        if word.dep_ in ROLES and word.head.pos_ in ("VERB", "AUX")
    ]


def protagonists_events(story: Iterable[Mention], ending: Iterable[Mention] = ()) -> tuple[set[str], set[str]]:
    """Returns the protagonist's events in the story and in the ending.

    The protagonist is whoever has the most events in the story. "He" and "she" refer to whoever is named first.
    """
    in_story: defaultdict[str, set[str]] = defaultdict(set)
    in_ending: defaultdict[str, set[str]] = defaultdict(set)
    first_named = ""
    for events, part_mentions in ((in_story, story), (in_ending, ending)):
        for who, is_name, event in part_mentions:
            if is_name and not first_named:
                first_named = who
            person = first_named if first_named and who in ("he", "she") else who
            events[person].add(event)
    protagonist = max(in_story, key=lambda who: len(in_story[who]), default="")
    return in_story[protagonist], in_ending[protagonist]


class NarrativeChains(Learner):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.sample_sentences = config.section("chains", ChainsSettings).sample_sentences
        self._parser = load_tagger(config)
        self._mentions: dict[str, list[Mention]] = {}

    def fit_text(self, passages: Iterator[list[str]]) -> None:
        stories = list(passages)
        parsed = iter(self._parser.pipe(sentence for story in stories for sentence in story))
        progress = Progress(len(stories), "chains")
        cooccurrences: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for story in stories:
            story_mentions = [mention for sentence in islice(parsed, len(story)) for mention in mentions(sentence)]
            events, _ = protagonists_events(story_mentions)
            for first, second in permutations(sorted(events), 2):
                cooccurrences[first][second] += 1
            progress.advance()
        self.learned = {
            "together": {event: dict(others) for event, others in cooccurrences.items()},
            "alone": {event: others.total() for event, others in cooccurrences.items()},
            "total": sum(others.total() for others in cooccurrences.values()),
        }
        self.note = f"event pairs counted on {counted(sum(map(len, stories)), 'sentences')}"

    def score(self, cases: list[Case]) -> Scores:
        unparsed = [text for case in cases for text in (*case.context, *case.endings) if text not in self._mentions]
        self._mentions.update(zip(unparsed, map(mentions, self._parser.pipe(unparsed)), strict=True))
        return {"score": [[self._mean_pmi(case.context, ending) for ending in case.endings] for case in cases]}

    def _mean_pmi(self, context: list[str], ending: str) -> float:
        story = [mention for sentence in context for mention in self._mentions[sentence]]
        story_events, ending_events = protagonists_events(story, self._mentions[ending])
        return fmean([self._pmi(first, second) for first in story_events for second in ending_events] or [0.0])

    def _pmi(self, first: str, second: str) -> float:
        """Returns the PMI of two events, or 0 if they were never seen together."""
        count = self.learned["together"].get(first, {}).get(second)
        event_counts = self.learned["alone"]
        return math.log(count * self.learned["total"] / (event_counts[first] * event_counts[second])) if count else 0.0
