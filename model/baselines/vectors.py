"""Makes word vectors (the `vectors` stage) from a GloVe text file, from a spaCy model, or from the training text."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from common import files
from common.errors import InputError
from common.job import Counts, Job
from common.tables import read_table, write_table
from model.baselines.settings import VectorsSettings
from model.data.chains import sample_chains, sources_in
from model.evaluation.registry import SystemConfig, SystemSpec
from model.evaluation.saved import write_description
from model.tokenizer import words_of

VECTORS_FILE = "vectors.parquet"
# The stage's output is also a model folder, which `StoryModel(folder)` loads as the `word-similarity` system.
SYSTEM = SystemSpec("word-similarity", scorer="word-similarity")
# The preflight check reads only this many lines of a GloVe file.
CHECKED_LINES = 100
# Raising each context word's count to this power reduces PMI's bias towards rare words.
CONTEXT_SMOOTHING = 0.75
Vectors = tuple[list[str], np.ndarray]


def make_vectors(job: Job) -> Counts:
    settings = job.section("vectors", VectorsSettings)
    if "vectors" in job.data:
        origin = "from a file"
        words, matrix = _read_glove(job, settings.words)
    elif settings.spacy_model:
        origin = "from a spaCy model"
        words, matrix = _from_spacy(settings.spacy_model, settings.words)
    else:
        source = "training text" if settings.use_pairs else "stories"
        origin = f"learned from the {source}, not GloVe"
        words, matrix = _learn(job, settings)
    table = pa.table({"word": words, "vector": list(matrix.astype(np.float32))}, metadata={"origin": origin})
    write_table(f"{job.output}/{VECTORS_FILE}", [table], table.schema)
    write_description(job.output, SystemConfig(system=SYSTEM, inputs={"vectors": "."}))
    return {"words": len(words), "width": matrix.shape[1]}


def check(job: Job) -> None:
    """Checks, before any stage runs, that the GloVe file or the spaCy model can be read."""
    if "vectors" in job.data:
        _read_glove(job, CHECKED_LINES)
    elif name := job.section("vectors", VectorsSettings).spacy_model:
        _from_spacy(name, 1)


def _read_glove(job: Job, count: int) -> Vectors:
    url, *others = (file["url"] for file in job.data["vectors"])
    if others:
        raise InputError(f"{url} and {others[0]} could each be the word vectors. Set data.vectors to one file.")
    words: list[str] = []
    rows: list[np.ndarray] = []
    with io.TextIOWrapper(files.open_binary(url), "utf-8-sig", errors="replace") as file:
        for number, line in enumerate(islice(file, count), 1):
            cells = line.rstrip().split(" ")
            # Skip blank lines, and the header of a word2vec file: a first line such as `400000 300`.
            if line.strip() and (number > 1 or len(cells) != 2):
                width = len(rows[0]) if rows else len(cells) - 1
                try:
                    rows.append(np.array(cells[1:][-width:], np.float32).reshape(max(width, 1)))
                except ValueError:
                    raise InputError(
                        f"{url}, line {number}: expected a word and its vector. Use an uncompressed GloVe text file."
                    ) from None
                # A few GloVe words contain spaces, so the word is everything before the last `width` cells.
                words.append(" ".join(cells[:-width]))
    if not rows:
        raise InputError(f"{url} contains no word vectors. Use an uncompressed GloVe text file.")
    return words, np.stack(rows)


def _from_spacy(name: str, count: int) -> Vectors:
    import spacy

    try:
        vocabulary = spacy.load(name).vocab
    except OSError:
        raise InputError(
            f"vectors.spacy_model: {name} is not installed. Run `python -m spacy download {name}`."
        ) from None
    lowercase = (word for key in vocabulary.vectors if (word := vocabulary.strings[key]) == word.lower())
    words = list(islice(lowercase, count))
    if not words:
        raise InputError(
            f"vectors.spacy_model: {name} has no word vectors. Choose a model with vectors, such as en_core_web_lg."
        )
    return words, np.array([vocabulary.get_vector(word) for word in words])


def _texts(job: Job, settings: VectorsSettings) -> Iterator[str]:
    """Yields sentences, or whole passages if `across_sentences` is set. Words co-occur only within one such text."""
    stages = ("stories", "pairs") if settings.use_pairs else ("stories",)
    for stage in stages:
        for chain in sample_chains(sources_in(job.inputs[stage], "train"), settings.sample_sentences // len(stages)):
            sentences = [text for _, text in chain.targets]
            yield from [" ".join(sentences)] if settings.across_sentences else sentences


def _learn(job: Job, settings: VectorsSettings) -> Vectors:
    """Returns the words and their vectors, from an SVD of the matrix of positive pointwise mutual information."""
    texts = list(map(words_of, _texts(job, settings)))
    words = [word for word, _ in Counter(word for text in texts for word in text).most_common(settings.words)]
    counts = _cooccurrences(texts, words, settings.window)
    totals = counts.sum(1)
    context_probabilities = totals**CONTEXT_SMOOTHING / (totals**CONTEXT_SMOOTHING).sum()
    counts.data = np.log(counts.data / totals[counts.row] / context_probabilities[counts.col]).clip(min=0)
    left_vectors, singular_values, _ = randomized_svd(counts.tocsr(), min(settings.width, len(words)), random_state=0)
    return words, left_vectors * np.sqrt(singular_values)


def _cooccurrences(texts: list[list[str]], words: list[str], window: int) -> Any:
    """Returns a symmetric sparse matrix that counts how often two words occur within the window in one text."""
    ids = {word: number for number, word in enumerate(words)}
    # One extra id stands for unknown words, and for the padding between texts. Its row and column are dropped.
    unknown_id = len(words)
    padding = [unknown_id] * window
    tokens = np.array(
        [number for text in texts for number in [*(ids.get(word, unknown_id) for word in text), *padding]]
    )

    def counts_at(distance: int) -> Any:
        earlier = tokens[:-distance]
        later = tokens[distance:]
        shape = (unknown_id + 1, unknown_id + 1)
        pair_counts = sparse.csr_array((np.ones(len(tokens) - distance), (earlier, later)), shape)
        return pair_counts[:unknown_id, :unknown_id]

    counts: Any = sum(map(counts_at, range(1, window + 1)))
    return sparse.coo_array(counts + counts.T)


class WordVectors:
    """Looks up word vectors, each normalised to unit length."""

    def __init__(self, folder: str) -> None:
        table = read_table(f"{folder}/{VECTORS_FILE}")
        matrix = np.stack(table["vector"].to_numpy())
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-9)
        self._vectors = dict(zip(table["word"].to_pylist(), matrix, strict=True))
        self.width = matrix.shape[1]
        self.note = f"word vectors {table.schema.metadata[b'origin'].decode()}"

    def lookup(self, text: str) -> np.ndarray:
        """Returns a row for each known word, or one row of zeros if no word is known."""
        known = [self._vectors[word] for word in words_of(text) if word in self._vectors]
        return np.array(known or [np.zeros(self.width)], np.float32)

    def means(self, texts: list[str]) -> np.ndarray:
        return np.stack([self.lookup(text).mean(0) for text in texts])
