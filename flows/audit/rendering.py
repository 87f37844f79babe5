"""Renders an audit as JSON, as text and as the report's page."""

from dataclasses import replace
from typing import Any

import numpy as np

from common import files
from common.redaction import redact
from flows.audit.doubtful import Doubt
from flows.audit.features import SHORTCUTS
from flows.audit.results import Audit, ShortcutResults
from flows.audit.search import SearchResult
from flows.audit.words import GiveawayWord
from flows.report.findings import overlap_rows, with_interval
from flows.report.outcomes import Outcomes, mean_accuracy
from flows.report.provenance import without_location
from flows.report.standalone import PageInputs, write_standalone
from flows.report.tables import LISTED_CASES, Row, as_text, p_value
from model.evaluation.results import OVERLAP_FIELDS, Metric

ENDINGS_ONLY = "endings-only"
# How many words or cases the terminal names.
PRINTED = 3


def as_json(audit: Audit) -> dict[str, Any]:
    cases, kept = audit.entries.cases, audit.kept
    found = audit.shortcuts.as_json() | {
        "words": [word._asdict() for word in audit.words],
        "duplicates": list(map(audit.ids, audit.bad.duplicates)),
        "conflicts": list(map(audit.ids, audit.bad.conflicts)),
        "repeated_endings": audit.ids(audit.bad.repeated_endings),
        "empty_endings": audit.ids(audit.bad.empty_endings),
        "labels_checked": bool(audit.entries.systems),
        "doubtful": audit.ids([doubt.case for doubt in audit.doubtful]),
        "overlap_checked": audit.search.has_searched,
        "overlaps": [
            {"id": cases[place].id, "file": redact(file), "document": document, "words": words}
            for place, file, document, words in audit.search.overlaps
        ],
        "unsearched": [{"file": redact(file), "reason": reason} for file, reason in audit.search.unsearched],
        "entries": [
            {"name": name, "rule": audit.entries.headline[name]}
            | {part: figure and figure["accuracy"] for part, figure in _entry_figures(audit, name).items()}
            | {key: value for key, value in audit.entries.figure(name).items() if key in OVERLAP_FIELDS}
            for name in audit.entries.systems
        ],
    }
    return found | {"kept": kept.shortcuts.as_json() if kept.shortcuts else {"n": 0}} if kept else found


def _entry_figures(audit: Audit, name: str) -> dict[str, Metric | None]:
    entries, kept = audit.entries, audit.kept
    return {
        "accuracy": entries.figure(name),
        "kept_accuracy": mean_accuracy(entries.right(name)[:, kept.mask]) if kept and kept.mask.any() else None,
        "swapped_accuracy": entries.figure(name, "swapped_choice") if entries.has_control(name) else None,
    }


def verdict(audit: Audit) -> list[str]:
    """Returns the findings, a sentence or two for each."""
    lines = [_shortcut_verdict(audit.shortcuts)]
    if "position" in audit.shortcuts.found:
        lines.append("An ending's position gives it away. Shuffling each case's endings mends that, and loses no case.")
    for kind, is_right in (("right", True), ("wrong", False)):
        if words := [word for word in audit.words if (word.right > word.chance) == is_right]:
            named = ", ".join(f'"{word.word}"' for word in words[: 2 * PRINTED])
            lines.append(f'Words of {kind} endings: {named}; as in "{words[0].example[:100]}"')
    for kind, places in audit.flagged().items():
        if places:
            ids = ", ".join(audit.ids(places[:PRINTED])) + ", ..." * (len(places) > PRINTED)
            lines.append(f"{kind.capitalize()}: {_cases(len(places))} ({ids}).")
    if not any(audit.bad):
        lines.append("No case is a duplicate, or has a repeated or empty ending.")
    if not audit.entries.systems:
        lines.append("Labels were not checked. Name a system or its predictions with --with to check them.")
    elif not audit.doubtful:
        lines.append("No label is doubtful.")
    return [*lines, *_search_verdict(audit.search), *_kept_verdict(audit)]


def _search_verdict(search: SearchResult) -> list[str]:
    lines = []
    if not search.has_searched:
        reason = (
            ": no file could be searched." if search.unsearched else ". Name other text with --against to check it."
        )
        lines.append(f"Overlap was not checked{reason}")
    elif not search.overlaps:
        lines.append(f"No case was found in the {'text that was searched' if search.unsearched else 'other text'}.")
    if rows := _unsearched_rows(search):
        named = "; ".join(f"{row['file']} ({row['reason']})" for row in rows[:PRINTED])
        others = f"; and {len(rows) - PRINTED:,} more, which --json lists" if len(rows) > PRINTED else ""
        lines.append(f"Not searched: {named}{others}.")
    return lines


def _unsearched_rows(search: SearchResult) -> list[Row]:
    return [{"file": without_location(redact(file)), "reason": reason} for file, reason in search.unsearched]


def _cases(count: int) -> str:
    return f"{count:,} {'case' if count == 1 else 'cases'}"


def _shortcut_verdict(results: ShortcutResults) -> str:
    size, chance = len(results.groups), f"{results.outcomes.chance:.1%}"
    if results.found:
        best = results.found[0]
        return (
            f"This set has a shortcut: {results.figures[best]['accuracy']:.1%} of its {_cases(size)} can be solved "
            f"from {SHORTCUTS[best]}, where chance is {chance}."
        )
    if results.is_too_small:
        independent = len(set(results.groups))
        sharing = f", in {independent:,} group(s) that share a story or an ending," if independent < size else ""
        return f"This set is too small to tell: {_cases(size)}{sharing} could hide even a strong shortcut."
    return (
        f"No shortcut was found in {_cases(size)}, where chance is {chance}. "
        f"One of less than {100 * results.detectable:.1f} points could be missed."
    )


def _kept_verdict(audit: Audit) -> list[str]:
    if not (kept := audit.kept):
        return []
    size, bad = int(kept.mask.sum()), len(audit.bad_places())
    dropped = f"{bad:,} bad and {len(kept.mask) - size - bad:,} easy ones"
    if not kept.shortcuts:
        return [f"No case remains without the {dropped}, so {kept.file} was not written."]
    fresh = kept.shortcuts
    lines = [
        f"Kept {_cases(size)} in {redact(kept.file)}, without {dropped}. A fresh ending-only classifier gets "
        f"{fresh.figures[ENDINGS_ONLY]['accuracy']:.1%} on them, where chance is {fresh.outcomes.chance:.1%}."
    ]
    if audit.doubtful:
        lines.append("Doubtful labels are listed for review. No case was dropped for one.")
    return lines


def _shortcut_rows(audit: Audit) -> list[Row]:
    fresh = audit.kept and audit.kept.shortcuts
    return [
        {"shortcut": name, "accuracy": with_interval(figure), "p": p_value(figure["p"])}
        | ({"kept cases": with_interval(fresh.figures[name])} if fresh else {})
        for name, figure in audit.shortcuts.figures.items()
    ]


def _entry_rows(audit: Audit) -> list[Row]:
    rows = []
    for name in audit.entries.systems:
        own, kept, swapped = map(with_interval, _entry_figures(audit, name).values())
        row = {"entry": audit.entries.label(name), "rule": audit.entries.headline[name], "all cases": own}
        rows.append(row | ({"kept cases": kept} if kept else {}) | {"another story": swapped or "not known"})
    return rows


def tables(audit: Audit) -> list[list[Row]]:
    return list(filter(None, [_shortcut_rows(audit), _entry_rows(audit)]))


def as_report(audit: Audit) -> str:
    legend = "In percent, with 95% intervals. Shortcuts are cross-validated, and p is against chance, corrected."
    return "\n\n".join(["\n".join(verdict(audit)), *map(as_text, tables(audit)), legend])


def write_page(target: str, audit: Audit, inputs: PageInputs) -> None:
    entries, shortcuts = audit.entries, audit.shortcuts.outcomes
    labels = {name: f"{name} (shortcut)" for name in shortcuts.systems}
    shown = entries.with_systems(shortcuts, labels)
    lists = {kind: places for kind, places in audit.flagged().items() if places}
    if audit.kept:
        lists["kept"] = np.flatnonzero(audit.kept.mask).tolist()
    write_standalone(
        target,
        "audit",
        shown,
        inputs,
        {"lists": lists},
        verdict=verdict(replace(audit, kept=audit.kept and audit.kept._replace(file=files.name_of(audit.kept.file)))),
        lists=lists,
        shortcuts=_shortcut_rows(audit),
        entries=_entry_rows(audit),
        words=list(map(_word_row, audit.words[:LISTED_CASES])),
        duplicates=[{"cases": ", ".join(audit.ids(group))} for group in audit.bad.duplicates[:LISTED_CASES]],
        doubtful=[_doubt_row(entries, doubt) for doubt in audit.doubtful[:LISTED_CASES]],
        overlaps=overlap_rows(entries, audit.search.overlaps[:LISTED_CASES]),
        unsearched=_unsearched_rows(audit.search),
        listed=LISTED_CASES,
        story_use=[],
    )


def _word_row(word: GiveawayWord) -> Row:
    return {
        "word": word.word,
        "cases": f"{word.cases:,}",
        "in the right ending": f"{word.right:.0%}",
        "by chance": f"{word.chance:.0%}",
        "example": word.example,
    }


def _doubt_row(entries: Outcomes, doubt: Doubt) -> Row:
    case, answer = entries.cases[doubt.case], (entries.answers or [])[doubt.case]
    return {
        "case": case.id,
        "its label": case.endings[answer - 1],
        "the entries' choice": case.endings[doubt.choice - 1],
        "confidence": f"{doubt.confidence:.3g}",
    }
