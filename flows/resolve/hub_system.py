"""Turns any Hugging Face model, given as `hf:NAME`, into a system."""

from importlib.util import find_spec

from common.errors import InputError
from model.pretrained.architectures import is_classifier, require_causal_lm
from model.pretrained.hub import HubModel

HUB_PREFIX = "hf:"


def hub_system(entry: str) -> tuple[str, str]:
    """Given `hf:NAME`, returns the built-in system for that model, and the `key=value` that loads the model."""
    model = HubModel("", entry.removeprefix(HUB_PREFIX))
    if not model.name:
        raise InputError(f"{HUB_PREFIX} needs a model's name or folder, as in hf:openai-community/gpt2.")
    if not find_spec("transformers"):
        raise InputError(f"{entry} needs transformers: install storycloze with [lm].")
    if is_classifier(model):
        return "entailment", f"systems.entailment.set.nli.model={model.name}"
    require_causal_lm(model)
    return "pretrained-lm", f"systems.pretrained-lm.set.lm.model={model.name}"
