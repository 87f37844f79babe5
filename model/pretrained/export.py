"""Writes a tuned language model as a Hugging Face model."""

import shutil
from dataclasses import replace
from pathlib import Path

from model.evaluation.registry import SystemConfig
from model.evaluation.saved import HERE, SYSTEM_FILE
from model.folder import load_weights
from model.pretrained.checkpoint import load_config, quiet_transformers
from model.pretrained.loading import lm_hub_model, load_lm

# The base model's card is saved under this name, because README.md holds the card of the exported model.
BASE_CARD_FILE = "README-base-model.md"


def save_tuned_lm(config: SystemConfig, folder: Path) -> SystemConfig:
    """Writes the tuned weights with the base model's tokenizer, card and licence.

    Returns:
        The config of a system that loads this folder as its language model.
    """
    base = lm_hub_model(config)
    lm = load_lm(config)
    load_weights(config.inputs["tune"], lm)
    if activation := getattr(load_config(base), "activation_function", None):
        lm.config.activation_function = activation  # Undo `load_lm`'s switch to a faster, equivalent function.
    with quiet_transformers():
        lm.save_pretrained(folder)
    for path in base.files():
        target = folder / (BASE_CARD_FILE if path.name == "README.md" else path.name)
        if not target.exists() and ".safetensors" not in path.name and path.name != SYSTEM_FILE:
            shutil.copyfile(path, target)
    return replace(
        config,
        system=replace(config.system, options={"is_tuned": True}),
        settings=config.settings | {"lm": config.settings["lm"] | {"model": HERE}},
        inputs={},
    )
