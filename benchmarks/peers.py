"""What a researcher would otherwise run on a dump: `python -m benchmarks.peers SIDE DUMP OUT`."""

import bz2
import html
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def decompression(dump: str) -> Iterator[str]:
    with bz2.open(dump) as file:
        while file.read(2**20):
            pass
    yield from ()


def usual_recipe(dump: str) -> Iterator[str]:
    """WikiExtractor's command, spared its pass over the template definitions, then spaCy's sentencizer."""
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    options = ["--json", "--quiet", "--no-templates", "--processes", "1", "-o", "-"]
    command = [sys.executable, "-m", "wikiextractor.WikiExtractor", *options, dump]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as extractor:
        assert extractor.stdout
        paragraphs = (paragraph for line in extractor.stdout for paragraph in json.loads(line)["text"].splitlines())
        yield from (sentence.text for document in nlp.pipe(paragraphs) for sentence in document.sents)


def fastest_peers(dump: str) -> Iterator[str]:
    """lxml, WikiExtractor's cleaner as a library, and BlingFire."""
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


SIDES = {side.__name__: side for side in (decompression, usual_recipe, fastest_peers)}

if __name__ == "__main__":
    name, dump, out = sys.argv[1:]
    with Path(out).open("w", encoding="utf-8") as sentences:
        sentences.writelines(f"{sentence}\n" for sentence in SIDES[name](dump))
