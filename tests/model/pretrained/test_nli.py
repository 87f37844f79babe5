import pytest
import torch
import transformers

from common.cases import Case
from common.errors import InputError
from common.job import Config
from model.pretrained.linear_probe import TunedEntailment
from model.pretrained.nli import Entailment
from tests.model.tiny_nli import save_tiny_nli

pytestmark = pytest.mark.usefixtures("module_in_process")

CASES = [
    Case("", ["Tom ran.", "He fell."], ["It hurt.", "He won a prize.", "It sang."]),
    Case("", ["Sue baked a cake for her friend."] * 9, ["They ate it.", "It hurt."]),
    Case("", ["Tom sat.", "He fell."], ["It hurt.", "It sang."]),
]


def job_for(model, precision="float32", device="cpu"):
    return Config(settings={"nli": {"model": str(model), "precision": precision}, "compute": {"device": device}})


@pytest.mark.parametrize(
    "changes", [{}, {"position_buckets": -1, "max_relative_positions": 8}, {"share_att_key": False}, {"kind": "bert"}]
)
def test_scores_and_states_are_those_of_a_plain_transformers_pass(tmp_path, changes):
    folder = save_tiny_nli(tmp_path, **changes)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    scores, states = Entailment(job_for(folder)).score(CASES), iter(Entailment(job_for(folder)).predict(CASES).states)
    for number, case in enumerate(CASES):
        for place, ending in enumerate(case.endings):
            inputs = tokenizer(" ".join(case.context), ending, return_tensors="pt")
            outputs = network(**inputs, output_hidden_states=True)
            contradiction, entailment, neutral = outputs.logits[0].log_softmax(0).tolist()
            assert {rule: rows[number][place] for rule, rows in scores.items()} == pytest.approx(
                {
                    "consistency": (entailment + neutral) / 2 - contradiction,
                    "least-contradiction": -contradiction,
                    "entailment-less-contradiction": entailment - contradiction,
                    "most-entailment": entailment,
                },
                abs=1e-3,
            )
            ending_and_mark = len(tokenizer.tokenize(ending)) + 1
            assert torch.allclose(next(states), outputs.hidden_states[1][0, -ending_and_mark:].mean(0), atol=1e-3)


def test_a_case_scores_alike_whatever_is_scored_with_it(tiny_nli):
    system = Entailment(job_for(tiny_nli, "auto"))
    alone = [system.score([case])["consistency"][0] for case in CASES]
    assert system.score(CASES)["consistency"] == [pytest.approx(scores, abs=1e-4) for scores in alone]


def test_a_long_story_loses_its_start_and_is_known_to(tiny_nli):
    system = Entailment(job_for(tiny_nli))
    long = [
        Case("", [opening, *["It rained all day."] * 200], ["It hurt.", ""]) for opening in ("Tom ran.", "Sue sang.")
    ]
    first, second = system.score(long)["consistency"]
    assert first == pytest.approx(second)
    assert list(map(system.truncates, [*long, *CASES])) == [True, True, False, False, False]


def test_following_text_is_the_hypothesis_and_a_lead_in_starts_one(tiny_nli):
    system = Entailment(job_for(tiny_nli))
    parts = [
        Case("", ["Tom ran."], ["He fell."], following="It hurt."),
        Case("", ["Tom ran."], ["fell."], lead_in="He"),
    ]
    plain = [Case("", ["Tom ran.", "He fell."], ["It hurt."]), Case("", ["Tom ran."], ["He fell."])]
    assert system.score(parts) == system.score(plain)


def test_a_mark_in_a_story_is_only_text(tiny_nli):
    marked, plain = Case("", ["Tom ran."], ["It[SEP]hurt."]), Case("", ["Tom ran.[SEP]It"], ["hurt."])
    first, second = Entailment(job_for(tiny_nli)).score([marked, plain])["consistency"]
    assert first != pytest.approx(second)


def test_a_linear_probe_learns_a_plain_signal(tiny_nli):
    system = TunedEntailment(job_for(tiny_nli))
    stories = [[f"Tom had {number} kites."] for number in range(30)]
    system.fit([Case("", story, ["He was sad.", "They all won."]) for story in stories], [2] * 30)
    ((right, wrong),) = system.score([Case("", ["Tom had 31 kites."], ["They all won.", "He was sad."])])["score"]
    assert right > wrong


def test_a_model_with_other_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"nli\.model: .* has the labels good, bad"):
        Entailment(job_for(save_tiny_nli(tmp_path, labels=("good", "bad"))))
