"""The count of what a stage kept and dropped."""

from collections import Counter, defaultdict


class Funnel:
    """What was kept, by unit, and what was dropped, by unit and reason."""

    def __init__(self) -> None:
        self.kept: Counter[str] = Counter()
        self.dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def counts(self) -> dict[str, dict]:
        return {
            "kept": dict(self.kept),
            "dropped": {unit: dict(+why) for unit, why in self.dropped.items() if +why},
        }
