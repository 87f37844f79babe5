import math
import random

import numpy as np
import pytest
import torch
from torch.nn import functional

from common.cases import Case
from flows.config.request import Request
from flows.engine.plan import Plan
from model.api import StoryModel
from model.data.chains import Chain
from model.data.loader import transform_chains
from model.evaluation.neural import network_scores
from model.folder import new_network, save_model
from model.networks.dual_encoder import FIRST_RANK_WITH_BONUS
from model.settings import NetworkSettings, TrainSettings
from model.tokenizer import END, SPECIAL_WORDS, Tokenizer

FILLERS = [f"w{number}" for number in range(60)]
TOKENIZER = Tokenizer((SPECIAL_WORDS + "\n".join(["not", "won", "lost", "glad", "sad", *FILLERS])).encode())


def dual_encoder():
    torch.manual_seed(0)
    settings = NetworkSettings("dual-encoder", 16, 32, repeat_bonus=True, dropout=0, embedding_dropout=0)
    network = new_network(settings, TOKENIZER)
    return network, network.batcher(TOKENIZER, torch.device("cpu"))


def story(sentences):
    return Chain(sentences[:-1], list(enumerate(sentences)))


def test_the_loss_is_a_softmax_over_the_distinct_targets_at_each_position():
    network, batcher = dual_encoder()
    torch.nn.init.normal_(network.negated_embedding)
    stories = [
        ["w40 won", "w41 w50", "not glad w40 w40", "w42", "w43", "w41 unknown"],
        ["w50 lost", "w44", "sad w50"],
        ["w1", "w2 not", "sad w50", "w40"],
    ]
    chains = transform_chains(list(map(story, stories)), TrainSettings(min_context=2), np.random.default_rng(0))

    def words(text):
        return [token for token in TOKENIZER.encode([text], 99)[0] if token > END]

    def vector(text):
        tokens = words(text)
        negated = tokens[tokens.index(*words("not")) + 1 :] if "not" in text else []
        return network.sentence_norm(network.embedding[tokens].sum(0) + network.negated_embedding[negated].sum(0))

    def logit(context, ending):
        last_four = [*[torch.zeros(16)] * 4, *map(vector, context)][-4:]
        encoded = network.context_output(functional.gelu(network.context_input(torch.cat(last_four))))
        repeated = [token for token in words(ending) if token in words(" ".join(context))]
        bonus = sum(max(0, math.log(token / FIRST_RANK_WITH_BONUS)) for token in repeated)
        return encoded @ network.endings(vector(ending)) / 4 + bonus

    losses = []
    for sentences in stories:
        for position in range(2, len(sentences)):
            candidates = {other[position] for other in stories if position < len(other)}
            logits = torch.stack([logit(sentences[:position], candidate) for candidate in candidates])
            losses.append(logits.logsumexp(0) - logit(sentences[:position], sentences[position]))
    torch.testing.assert_close(network.loss(batcher(chains), 0), torch.stack(losses).mean())


def test_it_learns_that_a_negation_reverses_the_ending():
    network, batcher = dual_encoder()
    endings = {"won": "glad", "not won": "sad", "lost": "sad", "not lost": "glad"}
    fillers = random.Random(0)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(60):
        chains = [Chain([fillers.choice(FILLERS), event], [(2, ending)]) for event, ending in endings.items()]
        optimizer.zero_grad()
        network.loss(batcher(chains), 0).backward()
        optimizer.step()
    cases = [Case(event, ["w0", event], ["glad", "sad"]) for event in endings]
    scores = network_scores(network.eval(), batcher, cases)["score"]
    assert [["glad", "sad"][np.argmax(row)] for row in scores] == list(endings.values())


@pytest.mark.parametrize(("sentences", "is_truncated"), [(0, False), (4, False), (5, True)])
def test_a_story_of_over_four_sentences_is_reported_as_truncated(tmp_path, sentences, is_truncated):
    save_model(str(tmp_path), dual_encoder()[0], TOKENIZER)
    model = StoryModel(tmp_path, "cpu")
    glad, sad = model.score(FILLERS[:sentences], ["glad", "sad"])
    assert glad != sad
    assert ("truncated" in model.note) == is_truncated


def test_the_system_is_the_same_in_every_preset(tmp_path):
    def key_settings(preset):
        planned = Plan(Request(stages=["finetune-dual-encoder"], preset=preset, store=str(tmp_path)))
        return [stage.key_settings for stage in planned.stages]

    assert key_settings("demo") == key_settings("cpu") == key_settings("paper")


def test_the_default_run_accepts_a_discriminator_as_the_main_model(tmp_path):
    assignments = ["network.architecture=discriminator", "pretrain.negatives=2", "finetune.negatives=2"]
    planned = Plan(Request(set=assignments, store=str(tmp_path)))
    assert planned.graph["finetune-dual-encoder"].training.negatives == 0
