"""Counts what a stage kept and dropped."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from pipelines.reading.encoding import UNKNOWN, replace_surrogates

# A file's loss gets a warning if it exceeds both of these.
WARNING_SHARE, WARNING_CHARACTERS = 1 / 3, 200
MAX_WARNINGS = 20
MAX_SKIPPED_NAMES = 50
# The counts that are kept by file name.
COUNTS_BY_FILE = ("losses", "encodings", "skipped")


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
        # By name, the files that are not UTF-8, with the encodings that were taken.
        self.encodings: dict[str, dict[str, int]] = {}
        # By name, the files that were skipped because they hold no data.
        self.skipped: dict[str, int] = {}

    def record_encodings(self, file: str, encodings: set[str]) -> None:
        if encodings:
            self.encodings[file] = dict.fromkeys(sorted(encodings), 1)

    def record_skipped(self, file: str) -> None:
        self.skipped[file] = 1
        self.dropped["documents"]["not data"] += 1

    def rename_file(self, old: str, new: str) -> None:
        """Renames a file in every record by name, and so the members of an archive too."""
        records: list[dict[str, Any]] = [self.losses, self.encodings, self.skipped]
        for by_file in records:
            for name in [name for name in by_file if name.startswith(old)]:
                by_file[new + replace_surrogates(name.removeprefix(old))] = by_file.pop(name)

    def record_loss(self, file: str, read: int, kept: int) -> None:
        if not kept or read - kept > max(WARNING_CHARACTERS, WARNING_SHARE * read):
            self.losses[file] = {"held": read, "kept": kept}

    def counts(self) -> dict[str, dict]:
        counts: dict[str, dict] = {
            "kept": dict(self.kept),
            "dropped": {unit: dict(+why) for unit, why in self.dropped.items() if +why},
        }
        optional: dict[str, dict] = {
            "rows_taken_for": dict(self.rows_taken_for),
            "losses": self.losses,
            "encodings": self.encodings,
            "skipped": self.skipped,
        }
        return counts | {name: values for name, values in optional.items() if values}


def skipped_files_notice(names: Iterable[str]) -> str:
    listed = list(names)
    more = f", and {len(listed) - MAX_SKIPPED_NAMES:,} more" if len(listed) > MAX_SKIPPED_NAMES else ""
    return (
        f"taken for documentation, code, metadata or pictures, and not read: {', '.join(listed[:MAX_SKIPPED_NAMES])}"
        f"{more}. If one is data, rename it"
    )


def encoding_notices(encodings: dict[str, dict[str, int]], corpus: str) -> list[str]:
    """Returns a notice for each encoding that was taken, which names every file that was read in that encoding."""
    notices = []
    for encoding in sorted({encoding for taken in encodings.values() for encoding in taken}):
        outcome = "in an unrecognised encoding, so text was lost" if encoding == UNKNOWN else f"read as {encoding}"
        names = ", ".join(sorted(name for name, taken in encodings.items() if encoding in taken))
        notices.append(f"not UTF-8, and {outcome}: {names}. If that is wrong, set corpora.{corpus}.encoding")
    return notices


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
