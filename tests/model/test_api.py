import json
import shutil

import pytest
import torch

from common import files
from model.api import InputError, StoryModel
from model.folder import load_model, save_model
from tests.helpers import folder

STORY = ["Tom lost his keys.", "He looked everywhere."]
ENDINGS = ["He found them.", "The bread was warm."]


@pytest.fixture(scope="module")
def trained(built):
    return folder(built, "finetune")


def test_a_model_loads_from_a_url_and_swapping_endings_swaps_scores(trained):
    for path in trained.glob("*.*"):
        files.write_bytes(f"memory://model/{path.name}", path.read_bytes())
    assert StoryModel("memory://model").score(STORY, ENDINGS[::-1]) == StoryModel(trained).score(STORY, ENDINGS)[::-1]
    assert StoryModel(trained).score([], ENDINGS) == pytest.approx([0, 0], abs=1e-4)


def test_a_model_that_has_learned_a_story_tells_it(trained, tmp_path):
    from model.data.chains import Chain
    from model.settings import TrainSettings
    from model.training.objective import Objective

    network, tokenizer = load_model(str(trained))
    story, batcher = ["tom ran.", "he fell.", "a dog came."], network.batcher(tokenizer, torch.device("cpu"))
    batch, optimizer = batcher([Chain(story[:2], list(enumerate(story)))]), torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(150):
        optimizer.zero_grad()
        Objective(network, TrainSettings())(batch)[0].backward()
        optimizer.step()
    save_model(str(tmp_path), network, tokenizer)
    model = StoryModel(tmp_path)
    for method in ("greedy", "beam", "sample"):
        assert model.generate(story[:1], 2, method, temperature=0.1) == story[1:]
    assert model.generate([]) == story[:1]


@pytest.mark.parametrize("method", ["greedy", "beam", "sample"])
@pytest.mark.parametrize("length", [1, 2, 3])
def test_no_run_of_pieces_is_repeated(trained, tmp_path, monkeypatch, method, length):
    network, tokenizer = load_model(str(trained))
    story = tokenizer.encode(STORY, 99)
    with torch.no_grad():
        network.bias[story[0][:3]] += 20  # It would say nothing else.
    save_model(str(tmp_path), network, tokenizer)
    monkeypatch.setattr("model.tokenizer.Tokenizer.decode", lambda self, tokens: tokens)

    def runs(tokens):
        return [tuple(tokens[i : i + length]) for i in range(len(tokens) - length + 1)]

    free, controlled = (runs(*StoryModel(tmp_path).generate(STORY, method=method, no_repeat=n)) for n in (0, length))
    assert len(set(free)) < len(free)
    assert len(set(controlled)) == len(controlled) > 0
    assert set(controlled).isdisjoint(run for sentence in story for run in runs(sentence[:-1]))


def test_tf32_is_off_on_a_gpu_only_during_a_call(trained, monkeypatch):
    model, precisions, forward = StoryModel(trained), set(), torch.nn.LSTM.forward

    def recording_forward(*arguments):
        precisions.add(torch.backends.cudnn.rnn.fp32_precision)
        return forward(*arguments)

    monkeypatch.setattr(torch.nn.LSTM, "forward", recording_forward)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with torch.backends.cudnn.flags(allow_tf32=True):
        model.score(STORY, ENDINGS)
        model.generate(STORY)
        assert (precisions, torch.backends.cudnn.allow_tf32) == ({"ieee"}, True)


def test_sampling_follows_its_seed(trained):
    first, again, other = (StoryModel(trained).generate(STORY, method="sample", seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.score(STORY, "One string."), "endings as a list"),
        (lambda model: model.score(STORY, ENDINGS, "best"), "Unknown rule"),
        (lambda model: model.score(STORY, []), "at least one ending"),
        (lambda model: model.generate(STORY, temperature=0), "above 0"),
        (lambda model: model.generate(STORY, no_repeat=-1), "no_repeat must be"),
    ],
)
def test_bad_arguments(trained, call, message):
    with pytest.raises(InputError, match=message):
        call(StoryModel(trained))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", lambda data: json.dumps({**json.loads(data), "format_version": 99}).encode(), "Upgrade"),
        ("config.json", lambda data: data.replace(b'_sha256": "', b'_sha256": "0'), "not the tokenizer"),
        ("config.json", lambda data: data[:-9], r"config\.json is damaged"),
        ("config.json", lambda data: b"[]", r"config\.json is damaged"),
        ("config.json", lambda data: data.replace(b'"network"', b'"net"'), "it has no 'network'"),
        ("config.json", lambda data: data.replace(b'"hierarchical"', b'"other"'), "architecture must be one of"),
        ("config.json", lambda data: data.replace(b'"max_tokens": 128', b'"max_tokens": "x"'), "a whole number"),
        ("config.json", lambda data: data.replace(b'"hidden": 16', b'"hidden": 32'), "do not fit the network"),
        ("tokenizer.model", lambda data: data[:99], r"tokenizer\.model is damaged"),
        ("tokenizer.model", lambda data: b"", r"tokenizer\.model is damaged"),
        ("model.safetensors", lambda data: data[:-9], r"model\.safetensors is damaged"),
        ("model.safetensors", lambda data: data[:-4] + b"\xff" * 4, "NaN"),
    ],
)
def test_a_spoiled_model_folder(trained, tmp_path, name, change, message):
    copy = shutil.copytree(trained, tmp_path / "model", ignore=shutil.ignore_patterns("manifest.json"))
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        StoryModel(copy)


def test_damage_to_the_best_weights_is_noticed(trained, tmp_path):
    weights = shutil.copytree(trained / "best", tmp_path / "best") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match=r"not the weights that heldout\.json describes"):
        StoryModel(weights.parent)


def test_endings_that_differ_only_past_the_training_limit_are_told_apart(trained):
    start = "Tom walked on and on, " * 60
    model = StoryModel(trained)
    first, second = model.score(STORY, [f"{start}and won.", f"{start}and then he lost it all."], "sum")
    assert first != second
    assert model.score([f"{start}and won."], ENDINGS) != model.score([f"{start}and lost."], ENDINGS)
    assert "cut" not in model.note


def test_a_weight_that_differs_from_the_manifests_is_refused(trained, tmp_path):
    weights = shutil.copytree(trained, tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match=r"model\.safetensors is damaged or was edited"):
        StoryModel(weights.parent)
