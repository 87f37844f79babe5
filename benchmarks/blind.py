"""A blind sample of each side's sentences, for someone to label who does not know the sides.

Labels are kept by each sentence's digest, so this project holds none of the text.
"""

import hashlib
import json
from collections import Counter
from pathlib import Path

from common.text import normalize_text
from pipelines.pairs.minhash import letters

LABELS_FILE = Path(__file__).with_name("model-labels.json")
SAMPLE_SIZE = 300
# As `pairs` does with its targets. It spares the peers most of their headings.
LEAST_WORDS = 4
LABELS = {
    "clean": "one or more whole sentences, with nothing missing and no markup",
    "markup": "wiki markup, HTML, an entity or a template's remains show",
    "hole": "words, numbers or signs are missing from inside it, or brackets or punctuation are stranded",
    "fragment": "no whole sentence: a heading, a list item, a citation, or a sentence cut in two",
}

# Sentences by their digests.
Sample = dict[str, str]


def draw(sentences: list[str]) -> Sample:
    """Those with the lowest digests, so that a small change to a side changes little of its sample."""
    spelled_alike = (sentence for sentence in map(normalize_text, sentences) if len(sentence.split()) >= LEAST_WORDS)
    by_digest = {hashlib.sha256(sentence.encode()).hexdigest()[:12]: sentence for sentence in spelled_alike}
    return dict(sorted(by_digest.items())[:SAMPLE_SIZE])


def write_sheet(path: Path, samples: list[Sample]) -> None:
    """In the order of a digest's last digits, which say nothing of its side."""
    mixed = sorted({entry for sample in samples for entry in sample.items()}, key=lambda entry: entry[0][::-1])
    path.write_text(json.dumps({"labels": LABELS, "sentences": dict(mixed)}, indent=1, ensure_ascii=False), "utf-8")


def read_labels() -> dict[str, str]:
    return json.loads(LABELS_FILE.read_text())


def tally(sample: Sample, labels: dict[str, str]) -> dict[str, int]:
    counts = Counter(labels.get(digest, "unlabelled") for digest in sample)
    return {label: counts[label] for label in (*LABELS, "unlabelled")}


def found_in(sentences: list[str], sample: Sample, labels: dict[str, str]) -> int:
    """How many of a sample's clean sentences have their start or their end in this other text."""
    text = letters("".join(sentences))
    clean = (letters(sentence) for digest, sentence in sample.items() if labels.get(digest) == "clean")
    return sum(bare[:24] in text or bare[-24:] in text for bare in clean)
