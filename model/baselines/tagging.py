"""Loads the spaCy model that tags and parses."""

import spacy

from common.job import Config
from model.baselines.settings import TaggerSettings


def load_tagger(config: Config, *excluded: str) -> spacy.Language:
    """Loads the model that `tagger.model` names, excluding NER and the components listed in `excluded`."""
    return spacy.load(config.section("tagger", TaggerSettings).model, exclude=["ner", *excluded])
