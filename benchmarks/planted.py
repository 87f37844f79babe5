"""Builds a corpus with planted duplicates and leaks, and counts how many of them a tool removed."""

import random
from dataclasses import dataclass, field
from itertools import chain

from common.cases import Case
from pipelines.segmenting.documents import Passages

# This fraction of the documents gets an exact copy. As many get a near copy, and as many get a leak.
PLANTED_SHARE = 0.05
# A near copy replaces one word in this many.
NEAR_COPY_WORDS = 200
# Faults are planted only in documents that have at least this many sentences.
MIN_SENTENCES = 30

# Maps each document's name to its sentences.
Documents = dict[str, list[str]]


@dataclass
class PlantedCorpus:
    documents: Documents
    # Each of these maps a copy's name to the name of its original.
    exact_copies: dict[str, str] = field(default_factory=dict)
    near_copies: dict[str, str] = field(default_factory=dict)
    # Maps a document's name to the sentences of the held-out story that was inserted into it.
    leaks: Documents = field(default_factory=dict)

    def tally(self, kept: Documents) -> dict[str, int]:
        """Counts the planted faults that are absent from a tool's output, and the other documents that it dropped."""
        copies = self.exact_copies | self.near_copies
        planted = {*copies, *copies.values(), *self.leaks}
        return {
            "exact_duplicates": sum(not kept.keys() >= {*pair} for pair in self.exact_copies.items()),
            "near_duplicates": sum(not kept.keys() >= {*pair} for pair in self.near_copies.items()),
            "leaks": sum({*story}.isdisjoint(kept.get(name, [])) for name, story in self.leaks.items()),
            "other_documents_dropped": len(self.documents.keys() - planted - kept.keys()),
        }


def planted_corpus(real: list[Passages], copies: int, cases: list[Case]) -> PlantedCorpus:
    """Returns the real documents at `copies` times their size, with faults planted in some."""
    generator = random.Random(0)
    texts = [list(chain.from_iterable(passages)) for passages in real]
    # Each further copy has documents of the same lengths, made of real sentences drawn at random.
    sentences = list(chain.from_iterable(texts))
    texts += [generator.sample(sentences, len(text)) for text in texts * (copies - 1)]
    corpus = PlantedCorpus({f"document {number}": text for number, text in enumerate(texts)})

    long_enough = [name for name, text in corpus.documents.items() if len(text) >= MIN_SENTENCES]
    generator.shuffle(long_enough)
    for case in generator.sample(cases, min(len(cases), round(PLANTED_SHARE * len(long_enough)))):
        original = long_enough.pop()
        corpus.documents[f"copy of {original}"] = corpus.documents[original]
        corpus.exact_copies[f"copy of {original}"] = original

        original = long_enough.pop()
        corpus.documents[f"copy of {original}"] = _with_some_words_replaced(corpus.documents[original])
        corpus.near_copies[f"copy of {original}"] = original

        host = long_enough.pop()
        middle = len(corpus.documents[host]) // 2
        corpus.leaks[host] = [*case.context, case.endings[0]]
        corpus.documents[host][middle:middle] = corpus.leaks[host]
    return corpus


def _with_some_words_replaced(sentences: list[str]) -> list[str]:
    words = "\n".join(sentences).split(" ")
    for index in range(0, len(words), NEAR_COPY_WORDS):
        words[index] = "Altered"
    return " ".join(words).split("\n")
