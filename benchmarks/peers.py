"""Runs the baseline tools on a Wikipedia dump or on books: `python -m benchmarks.peers SIDE INPUT OUT`.

SIDE is the name of one of the functions in `SIDES`. The sentences are written to OUT, one per line.
"""

import bz2
import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def decompression(dump: str) -> Iterator[str]:
    """Only decompresses the dump, to give a lower bound on any tool's time. Yields no sentences."""
    with bz2.open(dump) as file:
        while file.read(2**20):
            pass
    yield from ()


def _split_with_spacy(paragraphs: Iterator[str]) -> Iterator[str]:
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    return (sentence.text for document in nlp.pipe(paragraphs) for sentence in document.sents)


def usual_recipe(dump: str) -> Iterator[str]:
    """Runs WikiExtractor's command, without its pass over the template definitions, and then spaCy's sentencizer."""
    options = ["--json", "--quiet", "--no-templates", "--processes", "1", "-o", "-"]
    command = [sys.executable, "-m", "wikiextractor.WikiExtractor", *options, dump]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as extractor:
        assert extractor.stdout
        paragraphs = (paragraph for line in extractor.stdout for paragraph in json.loads(line)["text"].splitlines())
        yield from _split_with_spacy(paragraphs)


def fastest_peers(dump: str) -> Iterator[str]:
    """Parses with lxml, cleans with WikiExtractor as a library, and splits sentences with BlingFire."""
    from blingfire import text_to_sentences
    from lxml import etree
    from wikiextractor.extract import Extractor

    for _, page in etree.iterparse(bz2.BZ2File(dump), tag="{*}page"):
        if page.findtext("{*}ns") == "0" and page.find("{*}redirect") is None:
            extractor = Extractor("", "", "", page.findtext("{*}title"), [])
            for paragraph in extractor.clean_text(
                page.findtext("{*}revision/{*}text"), expand_templates=False, html_safe=False
            ):
                yield from text_to_sentences(html.unescape(paragraph)).splitlines()
        page.clear()


def _paragraphs(books: str) -> Iterator[str]:
    """A plain reader: a blank line ends a paragraph, and nothing is cleaned."""
    for path in sorted(Path(books).iterdir()):
        paragraphs = re.split(r"\n\s*\n", path.read_text("utf-8-sig", "replace"))
        yield from filter(None, (" ".join(paragraph.split()) for paragraph in paragraphs))


def books_blingfire(books: str) -> Iterator[str]:
    from blingfire import text_to_sentences

    return (sentence for paragraph in _paragraphs(books) for sentence in text_to_sentences(paragraph).splitlines())


def books_sentencizer(books: str) -> Iterator[str]:
    return _split_with_spacy(_paragraphs(books))


SIDES = {
    side.__name__: side for side in (decompression, usual_recipe, fastest_peers, books_blingfire, books_sentencizer)
}

if __name__ == "__main__":
    name, source, out = sys.argv[1:]
    with Path(out).open("w", encoding="utf-8") as sentences:
        sentences.writelines(f"{sentence}\n" for sentence in SIDES[name](source))
