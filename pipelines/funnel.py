"""Counts what a stage kept and dropped, and samples the dropped text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from common.plurals import counted
from pipelines.examples import ExampleSample, Origin
from pipelines.reading.encoding import UNKNOWN, replace_surrogates

# A warning is logged for a file whose dropped text exceeds both this fraction and this number of characters.
WARNING_SHARE = 1 / 3
WARNING_CHARACTERS = 200
MAX_WARNINGS = 20
MAX_SKIPPED_NAMES = 50
# The entries of `Funnel.counts()` that are keyed by file name.
COUNTS_BY_FILE = ("losses", "encodings", "skipped")


class Drops(Counter[str]):
    """Counts dropped items of one unit, such as lines, by drop reason.

    The dropped text waits in `pending` until `Funnel.end_document` supplies the name of its document.
    """

    def __init__(self) -> None:
        super().__init__()
        self.pending: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, *texts: str) -> None:
        """Records one drop for each text. Pass an empty string for something that has no readable text."""
        self[reason] += len(texts)
        self.pending[reason] += texts


class Funnel:
    """Counts what was kept and dropped, by unit (such as "documents" or "sentences") and by drop reason."""

    def __init__(self, source: str = "") -> None:
        self.kept: Counter[str] = Counter()
        self.dropped: defaultdict[str, Drops] = defaultdict(Drops)
        self.examples = ExampleSample()
        # The file that is being read. Its `document` field is not used.
        self.origin = Origin(source)
        # Counts the tables by what their rows were guessed to be, such as "documents (they hold several sentences)".
        self.rows_taken_for: Counter[str] = Counter()
        # The number of characters in books' paragraphs, before any paragraph is dropped.
        self.characters_read = 0
        # For each file that lost enough text for a warning: its length before (`held`) and after (`kept`) cleaning.
        self.losses: dict[str, dict[str, int]] = {}
        # For each file that is not UTF-8: the encodings that it was read with.
        self.encodings: dict[str, dict[str, int]] = {}
        # The names of the files that were skipped because they contain no data.
        self.skipped: dict[str, int] = {}

    def drop_document(self, reason: str, text: str = "", name: str | None = None) -> None:
        self.dropped["documents"][reason] += 1
        self.examples.add("documents", reason, [text], self.origin._replace(document=name or ""))
        self.end_document(name)

    def end_document(self, name: str | None = None) -> None:
        """Samples the text that was dropped since the last call, and attributes it to the document `name`."""
        for unit, drops in self.dropped.items():
            if drops.pending:
                # An unreadable record, such as an oversized page, must not get the name of the document after it.
                origin = self.origin if unit == "documents" else self.origin._replace(document=name or "")
                for reason, texts in drops.pending.items():
                    self.examples.add(unit, reason, texts, origin)
                drops.pending.clear()

    def start_file(self, file_number: int, member: str) -> None:
        """Attributes later drops to this file. `member` is ":NAME" for a file inside an archive, and "" otherwise."""
        self.origin = Origin(self.origin.source, file_number, replace_surrogates(member))

    def record_encodings(self, file: str, encodings: set[str]) -> None:
        if encodings:
            self.encodings[file] = dict.fromkeys(sorted(encodings), 1)

    def record_skipped(self, file: str) -> None:
        self.skipped[file] = 1
        self.drop_document("not data")

    def rename_file(self, old: str, new: str) -> None:
        """Renames a file in all per-file counts. If the file is an archive, the files inside it are renamed too."""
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
            # Unary plus removes a Counter's zero counts.
            "dropped": {unit: dict(+reasons) for unit, reasons in self.dropped.items() if +reasons},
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
        "identified as documentation, code, metadata or images, and not read: "
        f"{', '.join(listed[:MAX_SKIPPED_NAMES])}{more}. If one of these files contains data, rename it"
    )


def encoding_notices(encodings: dict[str, dict[str, int]], corpus: str) -> list[str]:
    """Returns one notice per encoding, listing the files that were read with that encoding."""
    notices = []
    for encoding in sorted({encoding for taken in encodings.values() for encoding in taken}):
        outcome = (
            "have an unrecognised encoding, so text was lost" if encoding == UNKNOWN else f"were read as {encoding}"
        )
        names = ", ".join(sorted(name for name, taken in encodings.items() if encoding in taken))
        notices.append(
            f"these files are not UTF-8 and {outcome}: {names}. To choose the encoding, set corpora.{corpus}.encoding"
        )
    return notices


def loss_warnings(losses: dict[str, dict[str, int]]) -> list[str]:
    """Returns a warning for each file that lost much of its text, the largest loss first."""
    warnings = []
    largest_first = sorted(losses.items(), key=lambda named: named[1]["kept"] - named[1]["held"])
    for name, loss in largest_first[:MAX_WARNINGS]:
        outcome = f"lost {1 - loss['kept'] / loss['held']:.0%} of its text" if loss["kept"] else "gave no sentences"
        warnings.append(f"warning: {name} {outcome}")
    if len(losses) > MAX_WARNINGS:
        warnings.append(f"warning: much text was lost from {counted(len(losses) - MAX_WARNINGS, 'more files')}")
    return warnings


def dropped_documents(counts: dict[str, dict]) -> str:
    """Describes the dropped documents in a funnel's counts, or returns an empty string if there are none."""
    reasons = counts["dropped"].get("documents", {})
    return ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())


def what_was_dropped(counts: dict[str, dict]) -> str:
    """Describes everything that was dropped, by unit and reason."""
    parts = [
        f"{counted(count, unit)}: {reason}"
        for unit, reasons in counts["dropped"].items()
        for reason, count in reasons.items()
    ]
    return "; ".join(parts) or "nothing"


def what_was_written(counts: dict[str, dict], **extra_counts: int) -> str:
    """Describes what a stage kept and dropped. `extra_counts` adds counts of units that the funnel does not track."""
    kept = ", ".join(counted(count, unit) for unit, count in (extra_counts | counts["kept"]).items())
    return f"wrote {kept}; dropped {what_was_dropped(counts)}"
