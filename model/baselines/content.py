"""What the systems with linguistic features see of a sentence, and what they count on ROCStories."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import combinations, product
from typing import Any, NamedTuple

from spacy.tokens import Doc, Token
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from common.cases import Case
from common.job import Job
from model.baselines.settings import ChainsSettings
from model.baselines.tagging import load_tagger
from model.data.chains import sample_chains, sources_in
from model.evaluation.system import by_case, endings_of

NEGATIONS, NEGATION_REACH = {"not", "n't", "never", "no"}, 3
# VADER's own threshold.
LEAST_POLAR = 0.05
# A pair that is expected this often counts for half of its PMI.
SMOOTHING = 2.0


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
