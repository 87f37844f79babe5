"""Says how each system of a run differs from the one whose published figure stands beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from common.tables import SPLITS
from flows.graph.stage import role_of
from flows.report.outcomes import Outcomes
from flows.report.tables import Manifests, Row, overlap_note
from flows.store.artifact import Manifest
from model.evaluation.rules import HEADLINE_RULE

# What Wang et al. trained on.
PUBLISHED_PAIRS, PUBLISHED_STORIES = "90 million", "98,167"
PUBLISHED_CASES = 1871


@dataclass(frozen=True)
class ReportedSystem:
    about: str = ""
    published: str = ""
    differs: str = ""
    # The stages that lead up to its evaluation.
    stages: Sequence[str] = ()
    # Why it is not shown.
    left_out: str = ""


def published_rows(outcomes: Outcomes, systems: dict[str, ReportedSystem], manifests: Manifests) -> list[Row]:
    rows = []
    for name in outcomes.systems if outcomes.answers and outcomes.name in SPLITS else ():
        if not (system := systems[name]).published:
            continue
        stages = {role_of(stage): manifests[stage] for stage in system.stages if stage in manifests}
        rule = outcomes.headline[name]
        rows.append(
            {
                "system": name,
                "here": f"{100 * outcomes.figure(name)['accuracy']:.1f}" + overlap_note(outcomes.figure(name)),
                "published": system.published,
                "size": _size(stages),
                "data": "; ".join(_data(stages, outcomes)),
                "rule": f"{rule}, where the paper has mean" if rule == HEADLINE_RULE else "the same",
                "otherwise": system.differs,
            }
        )
    return rows


def _size(stages: Manifests) -> str:
    if "finetune" not in stages:
        return ""
    settings = stages.get("pretrain", Manifest()).settings | stages["finetune"].settings
    width = f", {settings['network.hidden']:,} wide" if "network.hidden" in settings else ""
    return f"{stages['finetune'].counts['parameters']:,} parameters{width}"


def _seen(available: int, training: Manifest | None) -> str:
    """Returns how much of the data a network saw, which is less than all if its training ended within one epoch."""
    epochs = training.counts.get("passes", 1) if training else 1
    return f"about {round(epochs * available):,} ({epochs:.1%}) of {available:,}" if epochs < 1 else f"{available:,}"


def _data(stages: Manifests, outcomes: Outcomes) -> list[str]:
    parts = []
    if "pairs" in stages:
        pairs = sum(size["pairs"] for size in stages["pairs"].counts["sizes"]["train"].values())
        parts.append(f"{_seen(pairs, stages.get('pretrain'))} pairs of text, not {PUBLISHED_PAIRS}")
    if "stories" in stages:
        stories = stages["stories"].counts["sizes"]["train"]["stories"]["chains"]
        parts.append(f"{_seen(stories, stages.get('finetune'))} stories, not {PUBLISHED_STORIES}")
    if (outcomes.name, len(outcomes.cases)) != ("test", PUBLISHED_CASES):
        parts.append(
            f"scored on {len(outcomes.cases):,} {outcomes.name} cases, not the {PUBLISHED_CASES:,} of the 2016 test"
        )
    return parts or ["the same"]
