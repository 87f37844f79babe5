"""Implements Mihaylov and Frank 2017: logistic regression on mean word vectors and their similarities."""

from itertools import product

import numpy as np
from sklearn.preprocessing import normalize
from spacy.tokens import Doc

from common.cases import Case
from common.job import Config
from model.baselines.logistic import DenseFeatures, Learned, Logistic
from model.baselines.tagging import load_tagger
from model.baselines.vectors import WordVectors
from model.evaluation.system import by_case, endings_of

PARTS_OF_SPEECH = ("NOUN", "VERB", "ADJ", "ADV", "PRON")
# Each n gives one feature: the mean of the n highest similarities between a word of the ending and the story's vector.
TOP_N_VALUES = (1, 2, 3, 5)


class Similarities(DenseFeatures):
    def __init__(self, config: Config, vectors: WordVectors) -> None:
        super().__init__()
        self._tagger = load_tagger(config, "parser", "lemmatizer")
        self._vectors = vectors

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        stories = self._tagger.pipe(" ".join(case.context) for case in cases)
        endings = by_case(self._tagger.pipe(endings_of(cases)), cases)
        pairs = zip(stories, endings, strict=True)
        return np.array([self._row(story, ending) for story, its_endings in pairs for ending in its_endings])

    def _row(self, story: Doc, ending: Doc) -> list[float]:
        story_words = self._vectors.lookup(story.text)
        ending_words = self._vectors.lookup(ending.text)
        story_mean, ending_mean = normalize([story_words.mean(0), ending_words.mean(0)])
        similarities_to_story = np.sort(ending_words @ story_mean)
        top_similarities = [similarities_to_story[-count:].mean() for count in TOP_N_VALUES]
        mean_best_match = (story_words @ ending_words.T).max(1).mean()
        part_of_speech_similarities = [
            first @ second
            for first, second in product(self._means_by_part_of_speech(story), self._means_by_part_of_speech(ending))
        ]
        return [
            *story_mean,
            *ending_mean,
            story_mean @ ending_mean,
            *top_similarities,
            mean_best_match,
            *part_of_speech_similarities,
        ]

    def _means_by_part_of_speech(self, text: Doc) -> np.ndarray:
        parts = [" ".join(word.text for word in text if word.pos_ == part) for part in PARTS_OF_SPEECH]
        return normalize(self._vectors.means(parts))


class Mihaylov(Logistic):
    def __init__(self, config: Config) -> None:
        vectors = WordVectors(config.inputs["vectors"])
        super().__init__(config, [Similarities(config, vectors)])
        self.note = vectors.note
