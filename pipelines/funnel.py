"""Counts what a stage kept and dropped."""

from collections import Counter, defaultdict

# A file's loss gets a warning if it exceeds both of these.
WARNING_SHARE, WARNING_CHARACTERS = 1 / 3, 200
MAX_WARNINGS = 20


class Funnel:
    """Counts what was kept, by unit, and what was dropped, by unit and reason."""

    def __init__(self) -> None:
        self.kept: Counter[str] = Counter()
        self.dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        # The number of tables for each guess at what their rows are.
        self.rows_taken_for: Counter[str] = Counter()
        # The characters in books' paragraphs, before any is dropped.
        self.characters_read = 0
        # By name, the files that lost much of their text: the characters that they `held`, and those `kept`.
        self.losses: dict[str, dict[str, int]] = {}

    def record_loss(self, file: str, read: int, kept: int) -> None:
        if not kept or read - kept > max(WARNING_CHARACTERS, WARNING_SHARE * read):
            self.losses[file] = {"held": read, "kept": kept}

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
    """Returns a warning for each file that lost much of its text, the largest loss first."""
    warnings = []
    for name, loss in sorted(losses.items(), key=lambda named: named[1]["kept"] - named[1]["held"])[:MAX_WARNINGS]:
        outcome = f"lost {1 - loss['kept'] / loss['held']:.0%} of its text" if loss["kept"] else "gave no sentences"
        warnings.append(f"warning: {name} {outcome}")
    if len(losses) > MAX_WARNINGS:
        warnings.append(f"warning: {len(losses) - MAX_WARNINGS:,} more files lost much of their text")
    return warnings


def dropped_documents(counts: dict[str, dict]) -> str:
    """Describes the dropped documents in a funnel's counts, or returns an empty string if there are none."""
    reasons = counts["dropped"].get("documents", {})
    return ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())


def what_was_dropped(counts: dict[str, dict]) -> str:
    """Describes everything that was dropped, by unit and reason."""
    parts = [
        f"{count:,} {unit}: {reason}"
        for unit, reasons in counts["dropped"].items()
        for reason, count in reasons.items()
    ]
    return "; ".join(parts) or "nothing"


def what_was_written(counts: dict[str, dict], **further: int) -> str:
    """Describes a stage's whole funnel. `further` has any units that the funnel does not count."""
    kept = ", ".join(f"{count:,} {unit}" for unit, count in (further | counts["kept"]).items())
    return f"wrote {kept}; dropped {what_was_dropped(counts)}"
