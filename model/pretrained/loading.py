"""Loads the parts of a Hugging Face model; and a causal model's tokenizer."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from common.errors import InputError
from common.job import Job
from model.pretrained.hub import HubModel
from model.pretrained.settings import LmSettings


def load_part(kind: Any, model: HubModel, **options: Any) -> Any:
    """`kind` is one of transformers' Auto classes."""
    folder = model.folder()
    # Only a download is slow enough to deserve a bar.
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        return kind.from_pretrained(folder, trust_remote_code=False, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{model.section}.model: cannot load {model.name} ({str(error).splitlines()[0]}). "
            "It must be a whole transformers model, with safetensors weights."
        ) from None


def lm_of(job: Job) -> HubModel:
    return HubModel("lm", job.section("lm", LmSettings).model)


def check(job: Job) -> None:
    load_part(transformers.AutoConfig, lm_of(job))


def load_lm(job: Job) -> Any:
    return load_part(transformers.AutoModelForCausalLM, lm_of(job), dtype=torch.float32, use_safetensors=True)


class LmTokenizer:
    """Sentences as they stand in running text: after a space, and with no end mark."""

    def __init__(self, job: Job) -> None:
        self._tokenizer = load_part(transformers.AutoTokenizer, lm_of(job))
        marks = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id
        self.start = next(mark for mark in marks if mark is not None)
        # Whether the model was trained to find that mark before every text. GPT-2 was not.
        self.marks_start = self._tokenizer("a")["input_ids"][0] == self.start

    def tokens(self, texts: list[str]) -> list[list[int]]:
        return self._tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        return [tokens[:max_tokens] for tokens in self.tokens([f" {sentence}" for sentence in sentences])]
