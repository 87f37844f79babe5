"""A Hugging Face checkpoint is scored as it is, or rejected."""

import json
import logging
from types import SimpleNamespace

import huggingface_hub.utils
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from common.cases import Case
from common.errors import InputError
from common.job import Config, Job
from flows.api import load_system, predict
from model.pretrained.encoder import SentenceEncoder
from model.pretrained.nli import Entailment
from model.pretrained.system import PretrainedLm
from model.pretrained.tuning import tune, tune_spec
from tests.helpers import folder, plan
from tests.model.tiny_causal_lm import SIZES, save_tiny_lm, save_tokenizer
from tests.model.tiny_nli import save_tiny_nli

pytestmark = pytest.mark.usefixtures("module_in_process")

STORY = "The ferry left. It was late."
ENDINGS = ["The boat came back.", "She slept."]
CASE = Case("", [STORY], ENDINGS)
LOADERS = {"lm": PretrainedLm, "nli": Entailment, "encoder": SentenceEncoder}
every_section = pytest.mark.parametrize("section", LOADERS)


def save(section, place):
    return save_tiny_lm(place) if section == "lm" else save_tiny_nli(place, "bert")


def load(section, model, **settings):
    return LOADERS[section](Config(settings={section: {"model": str(model), **settings}}))


def edit_weights(model, edit):
    save_file(edit(load_file(model / "model.safetensors")), model / "edited", {"format": "pt"})
    (model / "edited").replace(model / "model.safetensors")


def edit_config(model, **changes):
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | changes))


@every_section
@pytest.mark.parametrize("prefix", ["_orig_mod.", "module."])
def test_prefixed_weights_are_rejected(section, prefix, tmp_path):
    edit_weights(save(section, tmp_path), lambda weights: {prefix + name: weights[name] for name in weights})
    with pytest.raises(InputError, match=rf"{section}\.model: .* weights are missing.* {prefix}"):
        load(section, tmp_path)


@every_section
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 4}, "weights are missing"),
        ({"num_hidden_layers": 1}, "would not be used"),
        ({"intermediate_size": 8}, "a different shape"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "is quantised"),
        ({"quantization_config": {"quant_method": "unheard-of"}}, "is quantised"),
    ],
)
def test_a_config_that_does_not_describe_plain_weights_is_rejected(section, changes, message, tmp_path):
    edit_config(save(section, tmp_path), **changes)
    with pytest.raises(InputError, match=message):
        load(section, tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: {name: weights[name] for name in weights if name != "lm_head.weight"}, r"lm_head\.weight"),
        (lambda weights: weights | {"model.layers.0.mlp.up_proj.weight_scale": torch.ones(1)}, "weight_scale"),
    ],
)
def test_one_missing_or_unused_weight_is_enough(edit, message, tmp_path):
    edit_weights(save_tiny_lm(tmp_path), edit)
    with pytest.raises(InputError, match=message):
        load("lm", tmp_path)


def test_tied_weights_old_buffers_other_heads_and_unused_poolers_are_accepted(tmp_path):
    lm = save_tiny_lm(tmp_path / "lm", tie_word_embeddings=True)
    expected = load("lm", lm).score([CASE])
    extras = {"model.layers.0.self_attn.masked_bias": torch.ones(1), "value_head.weight": torch.ones(1)}
    edit_weights(lm, lambda weights: weights | extras)
    assert load("lm", lm).score([CASE]) == expected

    nli = save_tiny_nli(tmp_path / "nli", "bert")
    vectors = load("encoder", nli).encode(ENDINGS)
    edit_weights(nli, lambda weights: {name: weights[name] for name in weights if "pooler" not in name})
    assert torch.equal(load("encoder", nli).encode(ENDINGS), vectors)
    with pytest.raises(InputError, match="pooler"):  # The classifier reads it.
        load("nli", nli)


@pytest.mark.parametrize(
    ("architectures", "message"),
    [(["BertForMaskedLM"], "is BertForMaskedLM"), (["BertLMHeadModel"], "later tokens"), (None, "later tokens")],
)
def test_a_masked_model_is_rejected_however_it_is_given(architectures, message, tmp_path):
    save_tokenizer(tmp_path, "bytes")
    transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=400, **SIZES)).save_pretrained(tmp_path)
    edit_config(tmp_path, architectures=architectures)
    with pytest.raises(InputError, match=message):
        load_system("pretrained-lm", set=[f"lm.model={tmp_path}"])
    with pytest.raises(InputError, match=message):
        load_system(f"hf:{tmp_path}")
    with pytest.raises(InputError, match=message):
        tune_spec(Job("", settings={"lm": {"model": str(tmp_path)}}))


@pytest.mark.parametrize(("section", "kind"), [("lm", "gpt2"), ("lm", "llama"), ("nli", "bert"), ("encoder", "bert")])
def test_a_missing_tokenizer_is_named(section, kind, tmp_path):
    model = save_tiny_lm(tmp_path, kind) if section == "lm" else save_tiny_nli(tmp_path, kind)
    for path in model.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="its tokenizer is missing"):
        load(section, model)


def test_a_tokenizer_of_a_larger_model_is_rejected(tmp_path):
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=99, **SIZES)).save_pretrained(tmp_path)
    save_tokenizer(tmp_path, "bytes")
    with pytest.raises(InputError, match="tokenizer has 400 tokens"):
        load("lm", tmp_path)


def exhaust_memory(*_, **__):
    torch.empty(2**60, dtype=torch.uint8)


@every_section
def test_running_out_of_memory_is_one_error(section, tmp_path, monkeypatch):
    loaded = load(section, save(section, tmp_path))
    monkeypatch.setattr(torch.nn.Embedding, "forward", exhaust_memory)
    with pytest.raises(InputError, match=rf"{section}\.model: .* ran out of memory"):
        loaded.encode(ENDINGS) if section == "encoder" else loaded.score([CASE])
    monkeypatch.setattr(torch.nn.Module, "to", exhaust_memory)
    with pytest.raises(InputError, match=rf"{section}\.model: .* ran out of memory"):
        load(section, tmp_path)


def test_a_model_that_cannot_fit_is_rejected_before_the_kernel_kills_the_process(tmp_path, monkeypatch):
    stored_bytes = (save_tiny_lm(tmp_path, dtype="bfloat16") / "model.safetensors").stat().st_size
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=stored_bytes))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
    with pytest.raises(InputError, match=r"of memory in float32.*lm\.precision=bfloat16"):
        load("lm", tmp_path)
    load("lm", tmp_path, precision="bfloat16")


def log_prob(system, tokens, start):
    log_probs = system.lm(torch.tensor([tokens])).logits[0].float().log_softmax(-1)
    return sum(log_probs[position - 1, tokens[position]].item() for position in range(start, len(tokens)))


@pytest.mark.parametrize("spaces", ["bytes", "prepend"])
def test_an_ending_has_the_tokens_of_running_text_in_scoring_and_in_tuning(spaces, tmp_path):
    system = load("lm", save_tiny_lm(tmp_path, spaces=spaces))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    batcher = tune_spec(Job("", settings={"lm": {"model": str(tmp_path)}})).make_batcher(torch.device("cpu"))
    scores = system.score([CASE])
    story_length = len(tokenizer.encode(STORY))
    for ending, total, pmi in zip(ENDINGS, scores["sum"][0], scores["pmi"][0], strict=True):
        whole = tokenizer.encode(f"{STORY} {ending}")
        own = whole[story_length:]
        assert total == pytest.approx(log_prob(system, whole, story_length), abs=1e-3)
        assert total - pmi == pytest.approx(log_prob(system, [tokenizer.bos_token_id, *own], 1), abs=1e-3)
        assert batcher.tokenizer.encode([ending], 99) == [own]


def test_a_token_that_spans_the_start_of_an_ending_is_scored_for_every_ending(tmp_path):
    system = load("lm", save_tiny_lm(tmp_path, spaces="merge"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    texts = [tokenizer.encode(f"{STORY} {ending}") for ending in ENDINGS]
    story = tokenizer.encode(STORY)
    shared = max(length for length in range(len(story) + 1) if all(text[:length] == story[:length] for text in texts))
    assert shared < len(story)
    assert system.score([CASE])["sum"] == [pytest.approx([log_prob(system, text, shared) for text in texts], abs=1e-3)]


@pytest.mark.parametrize("as_list", [False, True])
def test_score_normalises_text_as_predict_does(tiny_lm, as_list):
    model = load_system(f"hf:{tiny_lm}")
    sentences = [" Tom\u2019s  cafÃ© was\nshut.", "He\u00a0left\u2026 "]
    story = sentences if as_list else " ".join(sentences)
    endings = ["  \u201cIt\u2019s late,\u201d he said.\n", "He  ate crÃ¨me\u200b."]
    for rule in ("pmi", "acc_norm"):
        (row,) = predict([{"context": story, "endings": endings}], model, rule=rule)
        assert model.score(story, endings, rule) == pytest.approx(row["scores"], abs=1e-4)
        assert model.choose(story, endings, rule) == row["choice"]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_a_model_in_16_bits_is_packed_and_gives_float32_log_probabilities(precision, tmp_path):
    system = load("lm", save_tiny_lm(tmp_path, initializer_range=0.1), precision=precision)
    assert system.lm.dtype == getattr(torch, precision)
    assert system._scorer.can_pack
    # Totals of this size, if summed in bfloat16, would be multiples of 0.125 or more.
    assert system.score([CASE])["sum"][0] == pytest.approx(load("lm", tmp_path).score([CASE])["sum"][0], abs=0.02)


@pytest.mark.parametrize("kind", ["bloom", "mpt", "mamba"])
def test_rounding_does_not_hide_that_a_model_cannot_be_packed(kind, tmp_path):
    assert not load("lm", save_tiny_lm(tmp_path, kind, initializer_range=0.1), precision="bfloat16")._scorer.can_pack


@pytest.mark.parametrize("stored", ["bfloat16", "float16", "float32"])
def test_auto_precision_is_the_checkpoints_own_on_a_gpu_only(stored, tmp_path, monkeypatch):
    assert load("lm", save_tiny_lm(tmp_path, dtype=stored)).lm.dtype == torch.float32
    # The weights stay on the CPU, in the dtype that was chosen for a GPU.
    monkeypatch.setattr("model.pretrained.system.choose_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr(torch.nn.Module, "to", lambda network, device: network)
    assert load("lm", tmp_path).lm.dtype == getattr(torch, stored)
    assert load("lm", tmp_path, precision="float32").lm.dtype == torch.float32


def test_tuning_keeps_float32_weights_and_does_not_depend_on_the_scoring_precision(built, tmp_path, monkeypatch):
    lm = {"model": str(save_tiny_lm(tmp_path / "lm", dtype="bfloat16"))}
    graph = plan(built, "tune", set=[f"lm.model={lm['model']}", "lm.precision=bfloat16"]).graph
    assert graph["tune"].settings["lm"] == lm

    settings = {"lm": lm, "tune": {"steps": 1, "batch_pairs": 10}}
    tune(Job("", str(tmp_path / "tuned"), settings=settings, inputs={"stories": str(folder(built, "stories"))}))
    tuned = load_file(tmp_path / "tuned/model.safetensors")["lm_head.weight"]
    assert tuned.dtype == torch.float32
    monkeypatch.setattr("model.pretrained.system.choose_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr(torch.nn.Module, "to", lambda network, device: network)
    system = PretrainedLm(Config(settings={"lm": lm}, inputs={"tune": str(tmp_path / "tuned")}))
    assert torch.equal(system.lm.lm_head.weight, tuned)


def test_loading_and_scoring_are_quiet_and_leave_the_callers_settings(tmp_path, capfd, caplog):
    def settings():
        bars = transformers.logging.is_progress_bar_enabled(), huggingface_hub.utils.are_progress_bars_disabled()
        return *bars, transformers.logging.get_verbosity(), transformers.logging.set_tqdm_hook(None)

    model = save_tiny_lm(tmp_path, "mamba")  # Its forward pass logs a warning.
    transformers.logging.enable_progress_bar()
    capfd.readouterr()
    with caplog.at_level(logging.INFO, "transformers"):
        before = settings()
        load_system(f"hf:{model}").score(STORY, ENDINGS)
        assert settings() == before
    assert capfd.readouterr().err == ""
