"""The report's funnels: bar charts of how much text was kept, and how much was dropped for each reason.

Each reason comes with examples of the dropped text.
"""

from collections import defaultdict
from typing import NamedTuple

from flows.graph.stage import StageId
from flows.report.dropped import DroppedText, read_dropped_text
from flows.report.glossary import describe_drop_reason
from flows.report.provenance import without_location
from flows.report.tables import Manifests, funnels

SHOWN_EXAMPLES = 5


class FunnelBar(NamedTuple):
    # Such as "kept" or "dropped: fragment".
    outcome: str
    definition: str
    amount: int
    # `amount` as a fraction of the source's total, such as all of its sentences. None if the total is unknown.
    share: float | None
    examples: list[DroppedText]


def funnel_bars(folders: dict[str, str], manifests: Manifests) -> dict[str, dict[str, list[FunnelBar]]]:
    """Returns the bars by source and unit."""
    bars: dict[str, dict[str, list[FunnelBar]]] = {}
    steps_by_source = funnels(manifests)
    stages = [*(StageId("segment", source).name for source in steps_by_source), "pairs", "stories"]
    examples = _examples([folders[stage] for stage in stages if stage in manifests])
    filters = {key.split(".")[1] for each in manifests.values() for key in each.settings if key.startswith("filters.")}
    for source, steps in steps_by_source.items():
        for unit, outcome, count in steps:
            unit_steps = [step for step in steps if step[0] == unit]
            total = sum(number for _, _, number in unit_steps)
            share = count / (total or 1) if unit_steps[-1][1].startswith("kept") else None
            reason = outcome.removeprefix("dropped: ")
            definition = (
                f"The filter {reason} rejected the text." if reason in filters else describe_drop_reason(reason)
            )
            shown = examples[source, unit, outcome][:SHOWN_EXAMPLES]
            bars.setdefault(source, {}).setdefault(unit, []).append(FunnelBar(outcome, definition, count, share, shown))
    return bars


def _examples(folders: list[str]) -> defaultdict[tuple[str, str, str], list[DroppedText]]:
    """Returns the examples by source, unit and outcome."""
    examples = defaultdict(list)
    for folder in folders:
        for example in read_dropped_text(folder) or []:
            example["file"] = example["file"] and without_location(example["file"])
            examples[example["source"], example["unit"], f"dropped: {example['reason']}"].append(example)
    return examples
