"""Loads a causal language model and its tokenizer."""

import hashlib
import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
import transformers

from common.job import Config
from model.pretrained.architectures import CHOOSE_A_CAUSAL_LM, require_causal_lm
from model.pretrained.checkpoint import load_config, load_network, load_tokenizer, running
from model.pretrained.hub import HubModel
from model.pretrained.settings import LmSettings

TokenIds = list[int]
CPU = torch.device("cpu")
# A sentence with no context is tokenised after this placeholder, so that it gets the same tokens as in running text.
PRECEDING_TEXT = "."


class LmRequest(NamedTuple):
    context: TokenIds
    endings: list[TokenIds]

    @property
    def longest_ending(self) -> int:
        return max(map(len, self.endings))


def lm_hub_model(config: Config) -> HubModel:
    return HubModel("lm", config.section("lm", LmSettings).model)


def check(config: Config, **_: object) -> None:
    """Checks, before any stage runs, that the model is a causal language model with a usable tokenizer."""
    LmTokenizer(config)


def load_lm(config: Config, device: torch.device = CPU, dtype: torch.dtype | None = torch.float32) -> Any:
    """Returns the model that `lm.model` names. With `dtype=None`, it keeps the checkpoint's own dtype."""
    model = lm_hub_model(config)
    lm_config = _load_lm_config(model)
    if getattr(lm_config, "activation_function", None) == "gelu_new":
        lm_config.activation_function = "gelu_pytorch_tanh"  # The same function, in one kernel instead of eight.
    lm = load_network(transformers.AutoModelForCausalLM, model, lm_config, device, dtype)
    with running(model, device):
        if _reads_later_tokens(lm):
            raise model.rejection(
                f"its predictions depend on later tokens, as a masked model's do. {CHOOSE_A_CAUSAL_LM}"
            )
    return lm


def _load_lm_config(model: HubModel) -> Any:
    require_causal_lm(model)
    return load_config(model)


@torch.no_grad()
def _reads_later_tokens(lm: Any) -> bool:
    """Returns whether the first token's logits change when the later tokens change.

    The model's class name is not enough, because in some classes causality depends on the config.
    """
    same_first_token = torch.tensor([[5, 10, 11, 12], [5, 20, 21, 22]], device=lm.device)
    first, second = lm(same_first_token, use_cache=False).logits.float()
    differences = (first - second).norm(dim=1)
    tolerance = torch.finfo(lm.dtype).eps ** 0.5
    return bool(differences[0] > tolerance * differences[1:].mean())


def _common_prefix_length(texts: list[TokenIds]) -> int:
    """Returns the length of the prefix that all the texts share."""
    by_position = zip(*texts, strict=False)
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, by_position)))


class LmTokenizer:
    """Encodes sentences as they appear in running text: after other text and a space, and with no EOS token."""

    def __init__(self, config: Config) -> None:
        model = lm_hub_model(config)
        self._tokenizer = load_tokenizer(model, _load_lm_config(model))
        start_tokens = [
            token for token in (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id) if token is not None
        ]
        if not start_tokens:
            raise model.rejection("its tokenizer has no token to start a text. Set bos_token in tokenizer_config.json.")
        self.start = start_tokens[0]
        # Whether the model was trained with the start token before every text. GPT-2 was not.
        self.adds_bos = self._tokenizer("a")["input_ids"][:1] == [self.start]

    @property
    def digest(self) -> str:
        """Returns a hash of the vocabulary and of the rules that split a text into tokens."""
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        rules = backend.to_str() if backend else sorted(self._tokenizer.get_vocab().items())
        return hashlib.sha256(json.dumps([self.start, rules]).encode()).hexdigest()

    def tokens(self, texts: list[str]) -> list[TokenIds]:
        return self._tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]

    def request(self, context: str, endings: Sequence[str]) -> LmRequest:
        """Tokenises the context together with each ending, and splits the tokens where the context ends.

        If a token spans that boundary, every ending is split at the same earlier token, so the scores stay comparable.
        """
        if not context:
            return LmRequest([], self._without_context(endings))
        context_tokens, *texts = self.tokens([context, *(f"{context} {ending}" for ending in endings)])
        prefix_length = _common_prefix_length([context_tokens, *texts])
        return LmRequest(context_tokens[:prefix_length], [tokens[prefix_length:] for tokens in texts])

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[TokenIds]:
        """Returns each sentence's tokens. Fine-tuning concatenates these lists to form stories."""
        return [tokens[:max_tokens] for tokens in self._without_context(sentences)]

    def _without_context(self, sentences: Sequence[str]) -> list[TokenIds]:
        """Tokenises each sentence after PRECEDING_TEXT, or alone if a token would span the boundary between them."""
        preceding, *texts = self.tokens([PRECEDING_TEXT, *(f"{PRECEDING_TEXT} {sentence}" for sentence in sentences)])
        return [
            tokens[len(preceding) :] if tokens[: len(preceding)] == preceding else self.tokens([sentence])[0]
            for sentence, tokens in zip(sentences, texts, strict=True)
        ]
