"""Makes a system of any Hugging Face model, given as `hf:NAME`."""

from common import files
from common.errors import InputError
from model.pretrained.hub import HubModel

HUB_PREFIX = "hf:"


def hub_system(entry: str) -> tuple[str, str]:
    """Returns the built-in system that runs such a model, and the setting that gives it this one."""
    model = HubModel("", entry.removeprefix(HUB_PREFIX))
    if not model.name:
        raise InputError(f"{HUB_PREFIX} needs a model's name or folder, as in hf:openai-community/gpt2.")
    try:
        from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    except ImportError:
        raise InputError(f"{entry} needs transformers: install storycloze with [lm].") from None
    if not (config := model.config_file()).is_file():
        raise InputError(f"{entry} has no config.json. Give the folder of a whole transformers model.")
    architectures = files.read_json(str(config)).get("architectures") or []
    if any(name.endswith("ForSequenceClassification") for name in architectures):
        return "entailment", f"systems.entailment.set.nli.model={model.name}"
    # transformers would also load a masked model as a causal one, whose scores mean nothing.
    if set(architectures) & set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()):
        return "pretrained-lm", f"systems.pretrained-lm.set.lm.model={model.name}"
    raise InputError(
        f"{entry} is {' or '.join(architectures) or 'of no stated architecture'}. "
        "Choose a causal language model or an inference (NLI) model."
    )
