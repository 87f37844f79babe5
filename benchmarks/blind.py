"""Draws a sample of each compared tool's sentences, to be labelled without knowing which tool produced them.

Labels are stored by each sentence's hash, so this project contains none of the text.
"""

import hashlib
import json
from collections import Counter
from pathlib import Path

from common.text import normalize_text
from pipelines.pairs.minhash import letters

LABELS_FILE = Path(__file__).with_name("model-labels.json")
SAMPLE_SIZE = 300
# Shorter sentences are not sampled, which removes most headings from the other tools' output. The `pairs` stage applies
# the same minimum to its target sentences.
MIN_WORDS = 4
# A sentence counts as present in a text if the text contains this many of its first or last letters.
MATCHED_LETTERS = 24
LABELS = {
    "clean": "one or more whole sentences, with nothing missing and no markup",
    "markup": "wiki markup, HTML, an entity or a template's remains show",
    "hole": "words, numbers or signs are missing from inside it, or brackets or punctuation are stranded",
    "fragment": "no whole sentence: a heading, a list item, a citation, or a sentence cut in two",
}

# Maps each sentence's hash to the sentence.
Sample = dict[str, str]


def draw(sentences: list[str]) -> Sample:
    """Returns the sentences with the lowest hashes, so that a small change to a tool changes little of its sample."""
    normalized = (sentence for sentence in map(normalize_text, sentences) if len(sentence.split()) >= MIN_WORDS)
    by_digest = {hashlib.sha256(sentence.encode()).hexdigest()[:12]: sentence for sentence in normalized}
    return dict(sorted(by_digest.items())[:SAMPLE_SIZE])


def write_sheet(path: Path, samples: list[Sample]) -> None:
    """Writes the sentences for labelling, sorted by reversed hash so that the order does not reveal the tool."""
    shuffled = sorted({entry for sample in samples for entry in sample.items()}, key=lambda entry: entry[0][::-1])
    path.write_text(json.dumps({"labels": LABELS, "sentences": dict(shuffled)}, indent=1, ensure_ascii=False), "utf-8")


def read_labels() -> dict[str, str]:
    return json.loads(LABELS_FILE.read_text())


def tally(sample: Sample, labels: dict[str, str]) -> dict[str, int]:
    counts = Counter(labels.get(digest, "unlabelled") for digest in sample)
    return {label: counts[label] for label in (*LABELS, "unlabelled")}


def found_in(sentences: list[str], sample: Sample, labels: dict[str, str]) -> int:
    """Counts the sample's clean sentences whose start or end occurs in the given sentences."""
    text = letters("".join(sentences))
    clean = (letters(sentence) for digest, sentence in sample.items() if labels.get(digest) == "clean")
    return sum(sentence[:MATCHED_LETTERS] in text or sentence[-MATCHED_LETTERS:] in text for sentence in clean)
