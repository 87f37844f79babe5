import random

import numpy as np
import pytest
import spacy
import torch

from common.cases import Case
from common.errors import InputError
from common.job import Job
from model.baselines.cnn import Cnn
from model.baselines.embeddings import MeanEmbedding, WordSimilarity
from model.baselines.events import mentions, protagonists_events
from model.baselines.logistic import BagOfWords
from model.baselines.style import Style, style_features
from model.baselines.vectors import WordVectors, make_vectors
from model.data.chains import Chain
from model.data.loader import transform_chains
from model.folder import new_network
from model.settings import NetworkSettings, TrainSettings
from model.tokenizer import SPECIAL_WORDS, START, Tokenizer, words_of
from model.training.objective import Objective
from tests.model.word_vectors import GLOVE, vectors_from

pytestmark = pytest.mark.usefixtures("module_in_process")

WORDS = Tokenizer((SPECIAL_WORDS + "\n".join("abcdefgh")).encode())
CHAINS = [Chain(["a b", "c"], [(0, "a b"), (1, "c"), (2, "d e f"), (2, "g"), (0, "g")]), Chain([], [(0, "h h")])]


@pytest.mark.parametrize("kind", [BagOfWords, Style, MeanEmbedding, Cnn])
def test_a_supervised_system_learns_a_plain_signal(kind, tmp_path):
    system, endings = kind(vectors_from(tmp_path, GLOVE)), ["Tom was happy.", "Tom was angry."]
    answers = random.Random(0).choices([1, 2], k=40)
    cases = [Case("", [], endings if answer == 1 else [*reversed(endings), "Al was angry."]) for answer in answers]
    system.fit(cases, answers)
    unseen = [Case("", [], ["Sue is angry.", "Sue is happy."]), Case("", [], ["Angry.", "Al is happy.", "So angry."])]
    assert [(len(scores), np.argmax(scores)) for scores in system.score(unseen)["score"]] == [(2, 1), (3, 1)]


@pytest.mark.parametrize("text", [GLOVE, f"\ufeff5 3\n{GLOVE}\n".replace("\n", " \r\n")])
def test_word_similarity_from_a_glove_file(tmp_path, text):
    scores = WordSimilarity(vectors_from(tmp_path, text)).score([Case("", ["So happy."], ["Glad!", "Angry!"])])
    assert scores["score"][0] == pytest.approx([0.9939, 0], abs=1e-4)


def test_a_file_that_is_not_glove(tmp_path):
    with pytest.raises(InputError, match=r"glove\.txt, line 2"):
        vectors_from(tmp_path, "a 1 2\nb 1\n")


def test_several_glove_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="50d and 300d could each be"):
        make_vectors(Job("", str(tmp_path), data={"vectors": [{"url": "50d"}, {"url": "300d"}]}))


def test_vectors_from_a_spacy_model(tmp_path):
    nlp = spacy.blank("en")
    nlp.vocab.set_vector("dog", np.array([3.0, 4.0]))
    nlp.to_disk(tmp_path / "model")
    make_vectors(Job("", str(tmp_path), settings={"vectors": {"spacy_model": str(tmp_path / "model")}}))
    assert WordVectors(str(tmp_path)).lookup("A dog") == pytest.approx(np.array([[0.6, 0.8]]))


def test_style_features_and_events():
    nlp = spacy.load("en_core_web_sm")
    features = style_features(nlp("She ate the cake."))
    assert (features["length"], features["words <start> She VBD the NN"], features["letters cake"]) == (5, 1, 1)
    story = mentions(nlp("Tom bought a dog. The dog bit him."))
    assert protagonists_events(story, mentions(nlp("He cried."))) == (
        {"buy subject", "bite object"},
        {"cry subject"},
    )


def test_words():
    assert words_of("Tom's dog didn't run.") == ["tom", "'s", "dog", "did", "n't", "run", "."]


def network_of(architecture, **sizes):
    torch.manual_seed(0)
    settings = NetworkSettings(
        architecture, embedding=16, hidden=16, sentence_hidden=8, dropout=0, embedding_dropout=0, **sizes
    )
    network = new_network(settings, WORDS)
    return network, network.batcher(WORDS, torch.device("cpu"))


def test_the_flat_language_model_is_one_lstm_over_the_story():
    network, batcher = network_of("language-model")
    expected = 0
    for chain in CHAINS:
        for position, text in chain.targets:
            *context, target = WORDS.encode([*chain.context[:position], text], 9)
            tokens = torch.tensor([START, *(token for sentence in context for token in sentence), *target])
            states = network.lstm(network.embed([tokens[:-1, None]])[0])[-len(target) :, 0]
            logits = network.projection(states) @ network.embedding.T + network.bias
            expected += torch.nn.functional.cross_entropy(logits, torch.tensor(target), reduction="sum")
    torch.testing.assert_close(Objective(network, TrainSettings())(batcher(CHAINS))[0], expected)


@pytest.mark.parametrize("architecture", ["flat-encoder", "discriminator", "dssm"])
def test_a_target_sees_its_context_and_nothing_else(architecture):
    network, batcher = network_of(architecture)

    def first_target(chains):
        found = network(batcher(chains))
        return found[0] if isinstance(found, torch.Tensor) else found.features[found.target == 0]

    alone = first_target([Chain(["a b"], [(1, "c d")])])
    torch.testing.assert_close(first_target([Chain(["a b", "e"], [(1, "c d"), (2, "f")]), *CHAINS]), alone)
    assert not torch.allclose(first_target([Chain(["g b"], [(1, "c d")])]), alone)


@pytest.mark.parametrize(("architecture", "negatives"), [("discriminator", 2), ("dssm", 0), ("adversarial", 0)])
@pytest.mark.slow
def test_a_ranker_trains_all_its_weights_and_its_loss_falls(architecture, negatives):
    network, batcher = network_of(architecture)
    stories = [Chain([first], [(1, " ".join(rest))]) for first, *rest in ("abcde", "cdefg", "efgha", "ghabc")]
    settings, optimizer = (
        TrainSettings(endings_only=True, negatives=negatives),
        torch.optim.Adam(network.parameters(), 0.01),
    )
    batch, losses = batcher(transform_chains(stories, settings, np.random.default_rng(0))), []
    for _ in range(30):
        optimizer.zero_grad()
        losses.append(network.loss(batch, negatives))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert all(weight.grad is not None for weight in network.parameters() if weight.requires_grad)


def test_one_sentence_of_context():
    chain = Chain(list("abc"), list(enumerate("abcd")))
    assert transform_chains([chain], TrainSettings(max_context=1), np.random.default_rng(0)) == [
        Chain(["a"], [(0, "a"), (1, "b")]),
        Chain(["b"], [(1, "c")]),
        Chain(["c"], [(1, "d")]),
    ]
