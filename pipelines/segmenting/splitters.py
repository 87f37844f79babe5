"""Loads the sentence splitter selected by the `segment.splitter` setting."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from common.errors import InputError
from common.sentences import fast_splitter
from pipelines.segmenting.documents import Splitter

# spaCy's models need about 1 GB of memory per 100,000 characters, so longer text is split in windows of this size.
MODEL_CHARACTERS = 20_000


class ModelSplitter:
    def __init__(self, nlp: Any) -> None:
        self.nlp = nlp

    def __call__(self, text: str) -> list[str]:
        return [sentence for span in self._spans(text) if (sentence := span.strip())]

    def _spans(self, text: str) -> Iterator[str]:
        start = 0
        while len(text) - start > MODEL_CHARACTERS:
            # A window's last sentence may be truncated, so the next window starts at that sentence.
            *whole, last = self.nlp(text[start : start + MODEL_CHARACTERS]).sents
            yield from (sentence.text for sentence in whole or [last])
            start += last.start_char if whole else MODEL_CHARACTERS
        yield from (sentence.text for sentence in self.nlp(text[start:]).sents)


@cache
def load_splitter(name: str) -> Splitter:
    if name == "fast":
        return fast_splitter()
    import spacy

    if name == "sentencizer":
        nlp = spacy.blank("en")
        nlp.add_pipe("sentencizer")
        return ModelSplitter(nlp)
    model = "en_core_web_sm" if name == "senter" else name
    try:
        nlp = spacy.load(model)
    except OSError:
        raise InputError(
            f"segment.splitter = {name!r} needs the spaCy model {model}, which is not installed. "
            f"Run `python -m spacy download {model}`, or set segment.splitter to a model's folder or to `fast`."
        ) from None
    if name == "senter":
        nlp.select_pipes(enable=[])
        nlp.enable_pipe("senter")
    if not nlp("One. Two.").has_annotation("SENT_START"):
        raise InputError(
            f"The spaCy model {model} does not predict sentence boundaries. Choose another segment.splitter."
        )
    return ModelSplitter(nlp)
