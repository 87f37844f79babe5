"""Suggests the setting that a mistyped or abbreviated name stands for."""

from collections.abc import Collection
from difflib import SequenceMatcher

# The names that other tools use for our settings, where string similarity would not find the match.
SYNONYMS = {
    "batch_size": "batch_pairs",
    "bs": "batch_pairs",
    "bsz": "batch_pairs",
    "dim": "hidden",
    "d_model": "hidden",
    "dtype": "precision",
    "epochs": "steps",
    "num_epochs": "steps",
    "fp16": "precision",
    "bf16": "precision",
    "gpu": "device",
    "gpus": "processes",
    "grad_accum": "accumulation",
    "iterations": "steps",
    "iters": "steps",
    "max_grad_norm": "clip",
    "max_len": "max_tokens",
    "max_length": "max_tokens",
    "scheduler": "decay",
    "lr_scheduler": "decay",
    "seq_len": "max_tokens",
}
# The minimum score for a good match. A good match in any section beats a poor one in the section that the user wrote.
GOOD_MATCH = 0.75
# The score for a synonym or for initials, such as `lr` for `learning_rate`. An exact match scores 1.
SYNONYM_MATCH = 0.99


def nearest_name(name: str, known: Collection[str]) -> str:
    """Returns the likeliest name among the settings of one section."""
    return max(known, key=lambda candidate: _score(name, candidate))


def nearest_key(key: str, known: Collection[str]) -> str:
    """Returns the likeliest `section.name`. Good matches on the name come first, ordered by section similarity."""
    section, _, name = key.rpartition(".")

    def rank(candidate: str) -> tuple[bool, float, float]:
        candidate_section, _, candidate_name = candidate.rpartition(".")
        score = _score(name, candidate_name)
        return score >= GOOD_MATCH, _score(section, candidate_section) if section else 0, score

    return max(known, key=rank)


def _score(typed: str, name: str) -> float:
    """Returns a similarity from 0 to 1, which is high for initials, a shortened name, or one with extra words."""
    typed = typed.lower().replace("-", "_")
    typed_words = typed.split("_")
    words = name.split("_")
    similarity = SequenceMatcher(None, typed, name).ratio()
    if typed == name:
        return 1
    if SYNONYMS.get(typed) == name or (len(words) > 1 and typed == "".join(word[:1] for word in words)):
        return SYNONYM_MATCH
    is_shortened = all(len(part) > 1 and any(word.startswith(part) for word in words) for part in typed_words)
    if is_shortened or set(words) <= set(typed_words):
        # A shortened name, or one with extra words, always scores at least GOOD_MATCH. Its similarity adds a small
        # bonus, which ranks such names but keeps them below SYNONYM_MATCH.
        return max(similarity, GOOD_MATCH + similarity / 5)
    return similarity
