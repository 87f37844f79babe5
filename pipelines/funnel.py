"""The count of what a stage kept and dropped."""

from collections import Counter, defaultdict

# A file's loss is told if it is past both of these.
NOTABLE_SHARE, NOTABLE_CHARACTERS = 1 / 3, 200
NAMED_LOSSES = 20


class Funnel:
    """What was kept, by unit, and what was dropped, by unit and reason."""

    def __init__(self) -> None:
        self.kept: Counter[str] = Counter()
        self.dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        # Of the tables whose rows had to be guessed at: how many files were read in each way.
        self.rows_taken_for: Counter[str] = Counter()
        # Of books' paragraphs, before any is dropped.
        self.characters_read = 0
        # By name, the files that lost much of their text: the characters that they `held`, and those `kept`.
        self.losses: dict[str, dict[str, int]] = {}

    def weigh(self, file: str, held: int, kept: int) -> None:
        if not kept or held - kept > max(NOTABLE_CHARACTERS, NOTABLE_SHARE * held):
            self.losses[file] = {"held": held, "kept": kept}

    def counts(self) -> dict[str, dict]:
        counts: dict[str, dict] = {
            "kept": dict(self.kept),
            "dropped": {unit: dict(+why) for unit, why in self.dropped.items() if +why},
        }
        if self.rows_taken_for:
            counts["rows_taken_for"] = dict(self.rows_taken_for)
        if self.losses:
            counts["losses"] = self.losses
        return counts


def loss_warnings(losses: dict[str, dict[str, int]]) -> list[str]:
    """The largest first."""
    warnings = []
    for name, loss in sorted(losses.items(), key=lambda named: named[1]["kept"] - named[1]["held"])[:NAMED_LOSSES]:
        outcome = f"lost {1 - loss['kept'] / loss['held']:.0%} of its text" if loss["kept"] else "gave no sentences"
        warnings.append(f"warning: {name} {outcome}")
    if len(losses) > NAMED_LOSSES:
        warnings.append(f"warning: {len(losses) - NAMED_LOSSES:,} more files lost much of their text")
    return warnings


def dropped_documents(counts: dict[str, dict]) -> str:
    """For a message, from a funnel's counts. Empty if there are none."""
    reasons = counts["dropped"].get("documents", {})
    return ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())


def what_was_dropped(counts: dict[str, dict]) -> str:
    """Likewise, for every unit."""
    parts = [
        f"{count:,} {unit}: {reason}"
        for unit, reasons in counts["dropped"].items()
        for reason, count in reasons.items()
    ]
    return "; ".join(parts) or "nothing"
