import pytest
import spacy

from model.baselines.events import mentions, protagonists_events
from model.baselines.style import style_features

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_style_features_and_events():
    nlp = spacy.load("en_core_web_sm")
    features = style_features(nlp("She ate the cake."))
    assert (features["length"], features["words <start> She VBD the NN"], features["letters cake"]) == (5, 1, 1)
    story = mentions(nlp("Tom bought a dog. The dog bit him."))
    assert protagonists_events(story, mentions(nlp("He cried."))) == (
        {"buy subject", "bite object"},
        {"cry subject"},
    )
