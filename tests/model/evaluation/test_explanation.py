"""Each word's contribution to a score, for every kind of system that has one."""

from dataclasses import replace

import pytest
import torch

from common.cases import HARNESS_RULES, Case
from model.api import InputError, StoryModel
from model.evaluation.neural import network_contributions, network_scores
from model.evaluation.registry import SystemConfig, SystemSpec
from model.evaluation.rules import scores_under
from model.folder import new_network, save_model
from model.settings import ARCHITECTURES, NetworkSettings
from model.tokenizer import SPECIAL_WORDS, Tokenizer
from tests.model.small_networks import SIZES
from tests.model.tiny_causal_lm import save_tiny_lm

STORY = ["Tom lost his keys.", "He looked everywhere."]
CASES = [
    Case("plain", STORY, ["Tom didn't pay ~47 € for 猫猫.", "No.", "No."]),
    Case("no story", [], ["He ran home.", "He fell."]),
    Case("question", STORY[:1], ["In his coat.", "At sea."], question="Where were they?"),
    Case("blank", STORY, ["the car", "a bus"], lead_in="Then he took", following=", and left. It was late."),
    Case("only a lead-in", [], ["Ann", "the dog"], lead_in="He thanked", following="for the help."),
    Case("lead-in and question", [], ["Ann.", "the dog."], question="Who?", lead_in="It was"),
    Case("loose punctuation", STORY, ["He won", "He lost"], following='. " Oh.'),
]
BIGRAMS = """
from torch import nn

class Bigrams(nn.Embedding):
    def __init__(self, vocab_size):
        super().__init__(vocab_size, vocab_size)
"""


def network_model(folder, architecture, tokenizer):
    torch.manual_seed(0)
    save_model(str(folder), new_network(replace(SIZES, architecture=architecture), tokenizer), tokenizer)
    return StoryModel(folder, "cpu")


def language_model(folder, **changes):
    settings = {"lm": {"model": str(save_tiny_lm(folder, **changes))}}
    return StoryModel.from_config(SystemConfig(system=SystemSpec("lm", "pretrained-lm"), settings=settings))


def assert_words_add_up(model):
    scores = model.score_cases(CASES)
    for rule in [*scores[0], *(HARNESS_RULES if "sum" in scores[0] else ())]:
        for case, by_rule, endings in zip(CASES, scores, model.explain_cases(CASES, rule), strict=True):
            texts = [" ".join(word for word, _ in words) for words in endings]
            assert texts == [f"{ending} (end)" for ending in case.joined().endings]
            totals = [sum(contribution for _, contribution in words) for words in endings]
            assert totals == pytest.approx(scores_under(rule, case, by_rule), abs=1e-3), (case.id, rule)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_networks_words_add_up_to_its_score(tmp_path, tokenizer, architecture):
    assert_words_add_up(network_model(tmp_path, architecture, tokenizer))


def test_a_users_networks_words_add_up_to_its_score(tmp_path, tokenizer):
    (tmp_path / "mine.py").write_text(BIGRAMS)
    settings = NetworkSettings(architecture="mine.py:Bigrams")
    network = new_network(settings, tokenizer, {"mine.py": str(tmp_path / "mine.py")})
    arguments = network, network.scoring_batcher(tokenizer, torch.device("cpu")), CASES
    scores = network_scores(*arguments)
    for rule, cases in network_contributions(*arguments).items():
        totals = [words.sum() for endings in cases for words in endings]
        assert totals == pytest.approx([score for endings in scores[rule] for score in endings], abs=1e-3)


@pytest.mark.parametrize(
    "changes", [{"spaces": "bytes"}, {"spaces": "prepend"}, {"spaces": "merge"}, {"max_position_embeddings": 12}]
)
def test_a_language_models_words_add_up_to_its_score(tmp_path, changes):
    assert_words_add_up(language_model(tmp_path, **changes))


def test_a_word_gets_the_log_probability_of_its_own_tokens(tmp_path):
    model = language_model(tmp_path)
    prefixes = ["Tom", "Tom unexpectedly", "Tom unexpectedly won."]
    first, second, third = model.score(STORY, prefixes)
    (words,) = model.explain(STORY, prefixes[-1:])
    assert [word.contribution for word in words] == pytest.approx([first, second - first, third - second, 0], abs=1e-3)


@pytest.mark.parametrize("architecture", ["hierarchical", "language-model", "dssm"])
@pytest.mark.parametrize("whole_words", [False, True])
def test_a_word_is_unaffected_by_later_words(tmp_path, tokenizer, architecture, whole_words):
    words = Tokenizer(f"{SPECIAL_WORDS}tom\ndid\nn't\nrun\nsing\n.".encode())
    model = network_model(tmp_path, architecture, words if whole_words else tokenizer)
    ran, sang, empty = model.explain(STORY, ["Tom didn't run.", "Tom didn't sing.", ""])
    assert dict(ran[:2]) == pytest.approx(dict(sang[:2]), abs=1e-5)
    assert ran[2].contribution != pytest.approx(sang[2].contribution, abs=1e-5)
    assert empty == [("(end)", pytest.approx(model.score(STORY, [""])[0], abs=1e-4))]


@pytest.mark.parametrize("architecture", ["hierarchical", "dssm"])
def test_cases_are_explained_in_batches(tmp_path, tokenizer, architecture):
    model = network_model(tmp_path, architecture, tokenizer)
    passes = []
    model._scorer.system.network.register_forward_hook(lambda *_: passes.append(1))
    model.explain_cases(CASES[:3] * 5, "pmi")
    assert len(passes) == 1


def test_bad_requests_are_rejected(tmp_path, tokenizer):
    with pytest.raises(InputError, match=r"first cannot explain.*hlstm.*hf:"):
        StoryModel.from_config(SystemConfig(system=SystemSpec("first", "first"))).explain(STORY, ["Yes."])
    model = network_model(tmp_path, "dssm", tokenizer)
    with pytest.raises(InputError, match="Unknown rule 'sum'"):
        model.explain(STORY, ["Yes."], "sum")
    with pytest.raises(InputError, match="at least one ending"):
        model.explain(STORY, [])
