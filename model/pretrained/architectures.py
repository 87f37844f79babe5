"""Identifies a model's task from its config.json, before any weights are downloaded."""

from model.pretrained.hub import HubModel

CHOOSE_A_CAUSAL_LM = "Choose a causal language model, such as openai-community/gpt2."


def is_classifier(model: HubModel) -> bool:
    return any(name.endswith("ForSequenceClassification") for name in _architectures(model))


def require_causal_lm(model: HubModel) -> None:
    """Rejects a model whose config.json names an architecture that is not a causal language model.

    transformers would silently load a masked model, or the decoder of an encoder-decoder, as a causal model.
    """
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    architectures = _architectures(model)
    causal_classes = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
    if architectures and not any(name in causal_classes or name.endswith("ForCausalLM") for name in architectures):
        raise model.rejection(f"it is {' or '.join(architectures)}. {CHOOSE_A_CAUSAL_LM}")
    if not architectures and model.config().get("is_encoder_decoder"):
        raise model.rejection(f"it is an encoder-decoder. {CHOOSE_A_CAUSAL_LM}")


def _architectures(model: HubModel) -> list[str]:
    return model.config().get("architectures") or []
