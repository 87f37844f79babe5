"""Loads the spaCy model that tags and parses."""

import spacy

from common.job import Job
from model.baselines.settings import TaggerSettings


def load_tagger(job: Job, *without: str) -> spacy.Language:
    return spacy.load(job.section("tagger", TaggerSettings).model, exclude=["ner", *without])
