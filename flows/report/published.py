"""Describes how each system of a run differs from the published system that it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

from common.tables import SPLITS
from flows.graph.stage import role_of
from flows.report.outcomes import Outcomes
from flows.report.tables import Manifests, Row, overlap_note
from flows.store.artifact import Manifest
from model.evaluation.rules import HEADLINE_RULE

# The sizes of the data in Wang et al. 2019.
PUBLISHED_PAIRS = "90 million"
PUBLISHED_STORIES = "98,167"
PUBLISHED_CASES = 1871


@dataclass(frozen=True)
class ReportedSystem:
    # A description, the published accuracy, and how this implementation differs from the published system.
    about: str = ""
    published: str = ""
    differs: str = ""
    # The stages that the system's evaluation depends on.
    stages: Sequence[str] = ()
    # For a system that the user declared, the system to test it against. Empty for a built-in system.
    reference: str = ""
    # The reason why the report omits the system, if it does.
    left_out: str = ""


def published_rows(outcomes: Outcomes, systems: dict[str, ReportedSystem], manifests: Manifests) -> list[Row]:
    """Returns a row for each system that has a published accuracy."""
    if not outcomes.answers or outcomes.name not in SPLITS:
        return []
    rows = []
    for name in outcomes.systems:
        if not (system := systems[name]).published:
            continue
        stages = {role_of(stage): manifests[stage] for stage in system.stages if stage in manifests}
        rule = outcomes.headline[name]
        rows.append(
            {
                "system": name,
                "this run": f"{100 * outcomes.figure(name)['accuracy']:.1f}" + overlap_note(outcomes.figure(name)),
                "published": system.published,
                "size": _model_size_text(stages),
                "data": "; ".join(_data_descriptions(stages, outcomes)),
                "rule": f"{rule} (the paper uses mean)" if rule == HEADLINE_RULE else "as published",
                "other differences": system.differs,
            }
        )
    return rows


def _model_size_text(stages: Manifests) -> str:
    if "finetune" not in stages:
        return ""
    settings = stages.get("pretrain", Manifest()).settings | stages["finetune"].settings
    hidden_size = f", hidden size {settings['network.hidden']:,}" if "network.hidden" in settings else ""
    return f"{stages['finetune'].counts['parameters']:,} parameters{hidden_size}"


def _training_data_text(available: int, unit: str, training: Manifest | None, published: str) -> str:
    """Says how many examples a system was trained on. In less than one epoch, a network sees only some of them."""
    counts = training.counts if training else {}
    if counts.get("steps") == 0:
        return f"trained on none of the {available:,} available {unit} (the paper had {published})"
    epochs = counts.get("passes", 1)
    if unit == "pairs":
        seen = round(counts.get("pairs", available) / max(epochs, 1))
    else:  # A manifest counts only the pairs that were seen, so the number of stories is an estimate.
        seen = round(min(epochs, 1) * counts.get("selected", {}).get("documents", available))
    qualifier = "about " if unit != "pairs" and epochs < 1 else ""
    amount = f"{qualifier}{seen:,} of the {available:,} available" if seen < available else f"{available:,}"
    return f"trained on {amount} {unit} (the paper had {published})"


def _data_descriptions(stages: Manifests, outcomes: Outcomes) -> list[str]:
    parts = []
    if "pairs" in stages:
        pairs = sum(size["pairs"] for size in stages["pairs"].counts["sizes"]["train"].values())
        parts.append(_training_data_text(pairs, "pairs", stages.get("pretrain"), PUBLISHED_PAIRS))
    if "stories" in stages:
        stories = stages["stories"].counts["sizes"]["train"]["stories"]["chains"]
        parts.append(_training_data_text(stories, "stories", stages.get("finetune"), PUBLISHED_STORIES))
    if (outcomes.name, len(outcomes.cases)) != ("test", PUBLISHED_CASES):
        parts.append(
            f"scored on {len(outcomes.cases):,} {outcomes.name} cases, not the {PUBLISHED_CASES:,} of the 2016 test set"
        )
    return parts or ["as published"]
