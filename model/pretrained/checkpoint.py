"""Loads a Hugging Face checkpoint exactly as it was saved, or rejects it.

If a checkpoint is incomplete, transformers substitutes random weights or an empty vocabulary and only logs a warning.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
import transformers
from torch import nn

from common.errors import InputError
from model.diagnostics import is_out_of_memory
from model.pretrained.hub import HubModel

_CHECK_THE_CONFIG = "Use the config.json that was saved with these weights."


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hides transformers' warnings and progress bars, and then restores the caller's settings."""
    logger = transformers.logging.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    hook = transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logger.setLevel(level)
        transformers.logging.set_tqdm_hook(hook)


@contextmanager
def running(model: HubModel, device: torch.device) -> Iterator[None]:
    """Wraps code that loads or calls the model, and turns an out-of-memory error into an InputError with advice."""
    try:
        with quiet_transformers():
            yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{model.section}.model: {model.name} ran out of memory on {device}. {_memory_hint(model, device)}"
        ) from None


def load_config(model: HubModel) -> Any:
    model.config()  # Called for its checks: it rejects a quantised model, and a folder that holds no model.
    with _reading(model, "its config.json is not usable", "Check the file, or upgrade transformers."):
        return transformers.AutoConfig.from_pretrained(model.folder(), trust_remote_code=False)


def load_tokenizer(model: HubModel, config: Any, **options: Any) -> Any:
    """Loads the model's tokenizer. Rejects one that is missing or is larger than the model's vocabulary."""
    problem = "its tokenizer is missing or damaged"
    hint = "Save the tokenizer that the model was trained with into the same folder, with `tokenizer.save_pretrained`."
    with _reading(model, problem, hint):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder(), trust_remote_code=False, **options)
    added = {*tokenizer.get_added_vocab(), *tokenizer.all_special_tokens}
    token_ids = [token_id for token, token_id in tokenizer.get_vocab().items() if token not in added]
    # Reject a nearly empty vocabulary. If the tokenizer's files are missing, transformers builds a tokenizer with only
    # special tokens and perhaps a marker for spaces.
    if len(token_ids) <= 1:
        raise model.rejection(f"{problem}. {hint}")
    vocab_size = getattr(config.get_text_config(), "vocab_size", None)
    if vocab_size and max(token_ids) >= vocab_size:
        raise model.rejection(f"its tokenizer has {len(tokenizer):,} tokens, and the model {vocab_size:,}. {hint}")
    return tokenizer


def load_network(
    auto_class: Any,
    model: HubModel,
    config: Any,
    device: torch.device,
    dtype: torch.dtype | None,
    unused_modules: tuple[str, ...] = (),
) -> Any:
    """Returns the network on the device, in evaluation mode.

    Args:
        auto_class: One of transformers' `AutoModel` classes.
        model: The checkpoint.
        config: The result of `load_config`.
        device: The device to move the network to.
        dtype: The dtype of the weights, or None to keep the checkpoint's dtype.
        unused_modules: Top-level modules whose output the caller ignores. The checkpoint may lack their weights.
    """
    hint = "Use a complete transformers model with safetensors weights."
    with running(model, device):
        with _reading(model, "its weights cannot be read", hint):
            if device.type == "cpu" and dtype:
                _require_host_memory(auto_class, model, config, dtype)
            network, report = auto_class.from_pretrained(
                model.folder(),
                config=config,
                dtype=dtype or "auto",
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # Mismatches are rejected below, with the weight's name.
            )
        if problem := _weights_problem(network, report, unused_modules):
            raise model.rejection(problem)
        return network.to(device).eval()


@contextmanager
def _reading(model: HubModel, problem: str, hint: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except Exception as error:  # For a bad file, transformers and tokenizers raise errors of any type.
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        first_line = str(error).strip().partition("\n")[0]
        raise model.rejection(f"{problem} ({first_line}). {hint}") from None


def _require_host_memory(auto_class: Any, model: HubModel, config: Any, dtype: torch.dtype) -> None:
    """Rejects weights that do not fit in RAM. Linux would overcommit the memory and then kill the process silently."""
    with torch.device("meta"):
        needed = auto_class.from_config(config, dtype=dtype, trust_remote_code=False).num_parameters() * dtype.itemsize
    available = psutil.virtual_memory().available + psutil.swap_memory().free
    if needed > available:
        raise model.rejection(
            f"its weights need {needed / 1e9:.1f} GB of memory in {str(dtype).removeprefix('torch.')}, and "
            f"{available / 1e9:.1f} GB are available. {_memory_hint(model, torch.device('cpu'))}"
        )


def _memory_hint(model: HubModel, device: torch.device) -> str:
    hint = "Stop other work" if device.type == "cpu" else "Stop other work on the GPU, set compute.device=cpu,"
    hint += " or choose a smaller model."
    if model.section == "lm":
        hint += " For scoring, lm.precision=bfloat16 takes half the memory of float32."
    return hint


def _weights_problem(network: Any, report: dict[str, Any], unused_modules: tuple[str, ...]) -> str:
    """Describes any mismatch between the network and the checkpoint. Tied weights do not count as missing."""
    missing = sorted(name for name in report["missing_keys"] if name.partition(".")[0] not in unused_modules)
    unexpected = sorted(report["unexpected_keys"])
    if missing:
        other_names_hint = f" The checkpoint has other names, such as {unexpected[0]}." if unexpected else ""
        return (
            f"{len(missing):,} of its weights are missing, such as {missing[0]}, and would be random."
            f"{other_names_hint} Save the whole model with `save_pretrained`, after unwrapping it from torch.compile, "
            "DistributedDataParallel or an adapter."
        )
    if mismatched := sorted(name for name, *_ in report["mismatched_keys"]):
        return f"the weight {mismatched[0]} has a different shape than its config.json implies. {_CHECK_THE_CONFIG}"
    if dropped := [name for name in unexpected if _belongs_to_a_layer(network, name)]:
        return f"{len(dropped):,} of its weights would not be used, such as {dropped[0]}. {_CHECK_THE_CONFIG}"
    return ""


def _belongs_to_a_layer(network: Any, weight_name: str) -> bool:
    """Returns whether the network would compute something else without this unused checkpoint weight.

    That is so if the weight belongs to a layer that the network lacks, or is a bias or scale of a layer that it has.
    Other unused weights are harmless: they are heads for other tasks, or buffers saved by an older transformers.
    """
    path = weight_name.removeprefix(f"{network.base_model_prefix}.").split(".")
    module = network if hasattr(network, path[0]) else network.base_model
    for name in path:
        if not isinstance(child := getattr(module, name, None), nn.Module):
            break
        module = child
    return isinstance(module, nn.ModuleList) or not list(module.children())
