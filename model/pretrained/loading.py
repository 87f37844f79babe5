"""Loads Hugging Face models and their tokenizers."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from common.errors import InputError
from common.job import Config
from model.pretrained.hub import HubModel
from model.pretrained.settings import LmSettings


def from_pretrained(auto_class: Any, model: HubModel, **options: Any) -> Any:
    """Returns what one of transformers' Auto classes loads from the model's folder."""
    folder = model.folder()
    # Only a download is slow enough to deserve a bar.
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        return auto_class.from_pretrained(folder, trust_remote_code=False, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{model.section}.model: cannot load {model.name} ({str(error).splitlines()[0]}). "
            "It must be a whole transformers model, with safetensors weights."
        ) from None


def lm_hub_model(config: Config) -> HubModel:
    return HubModel("lm", config.section("lm", LmSettings).model)


def check(config: Config, **_: object) -> None:
    from_pretrained(transformers.AutoConfig, lm_hub_model(config))


def load_lm(config: Config) -> Any:
    model = lm_hub_model(config)
    architecture = from_pretrained(transformers.AutoConfig, model)
    if getattr(architecture, "activation_function", None) == "gelu_new":
        architecture.activation_function = "gelu_pytorch_tanh"  # The same function, in one pass and not eight.
    return from_pretrained(
        transformers.AutoModelForCausalLM, model, config=architecture, dtype=torch.float32, use_safetensors=True
    )


class LmTokenizer:
    """Encodes sentences as they stand in running text: after a space, and with no EOS token."""

    def __init__(self, config: Config) -> None:
        self._tokenizer = from_pretrained(transformers.AutoTokenizer, lm_hub_model(config))
        candidates = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id
        self.start = next(token for token in candidates if token is not None)
        # Whether the model was trained to find that token before every text. GPT-2 was not.
        self.adds_bos = self._tokenizer("a")["input_ids"][0] == self.start

    def tokens(self, texts: list[str]) -> list[list[int]]:
        return self._tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        return [tokens[:max_tokens] for tokens in self.tokens([f" {sentence}" for sentence in sentences])]
