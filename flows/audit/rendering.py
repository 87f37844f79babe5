"""Renders an audit as JSON, as text and as an HTML page.

An audit checks a set of cases for bad cases and for shortcuts, such as choosing the longer ending. An entry is a system
or a predictions file that was passed with `--with`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from common import files
from common.plurals import counted
from common.redaction import redact
from flows.audit.doubtful import Doubt
from flows.audit.features import SHORTCUTS
from flows.audit.results import Audit, ShortcutResults
from flows.audit.search import SearchResult
from flows.audit.words import GiveawayWord
from flows.report.findings import overlap_rows, with_interval
from flows.report.links import LinkedText, case_link, separated, word_link
from flows.report.outcomes import Outcomes, mean_accuracy
from flows.report.provenance import without_location
from flows.report.standalone import PageInputs, write_standalone
from flows.report.tables import LISTED_CASES, Row, as_text, p_value
from model.evaluation.results import OVERLAP_FIELDS, Metric

ENDINGS_ONLY = "endings-only"
# A finding names at most MAX_NAMED cases or files, and at most MAX_NAMED_WORDS words.
MAX_NAMED = 3
MAX_NAMED_WORDS = 6
EXAMPLE_CHARACTERS = 100
SHORTCUT_DESCRIPTIONS = {
    "position": "Sees only the ending's position among the endings",
    "length": "Sees only the ending's length, and whether it is the longest or the shortest",
    "bow": "Bag of words: sees only the TF-IDF of the ending's words",
    "style": "Sees only the ending's word and character n-grams, with all but the most common words masked in the "
    "word n-grams",
    ENDINGS_ONLY: "Sees the features of length, bow and style together, but not the story",
    "story-overlap": "Sees only the share of the ending's words that also occur in the story",
}


def as_json(audit: Audit) -> dict[str, Any]:
    cases = audit.entries.cases
    kept = audit.kept
    findings = audit.shortcuts.as_json() | {
        "words": [word._asdict() for word in audit.words],
        "duplicates": list(map(audit.ids, audit.bad.duplicates)),
        "conflicts": list(map(audit.ids, audit.bad.conflicts)),
        "repeated_endings": audit.ids(audit.bad.repeated_endings),
        "empty_endings": audit.ids(audit.bad.empty_endings),
        "labels_checked": bool(audit.entries.systems),
        "doubtful": audit.ids([doubt.case for doubt in audit.doubtful]),
        "overlap_checked": audit.search.has_searched,
        "overlaps": [
            {"id": cases[index].id, "file": redact(file), "document": document, "words": words}
            for index, file, document, words in audit.search.overlaps
        ],
        "unsearched": [{"file": redact(file), "reason": reason} for file, reason in audit.search.unsearched],
        "entries": [
            {"name": name, "rule": audit.entries.headline[name]}
            | {part: metric and metric["accuracy"] for part, metric in _entry_metrics(audit, name).items()}
            | {key: value for key, value in audit.entries.figure(name).items() if key in OVERLAP_FIELDS}
            for name in audit.entries.systems
        ],
    }
    if kept:
        findings["kept"] = kept.shortcuts.as_json() if kept.shortcuts else {"n": 0}
    return findings


def _entry_metrics(audit: Audit, name: str) -> dict[str, Metric | None]:
    entries = audit.entries
    kept = audit.kept
    return {
        "accuracy": entries.figure(name),
        "kept_accuracy": mean_accuracy(entries.right(name)[:, kept.mask]) if kept and kept.mask.any() else None,
        "swapped_accuracy": entries.figure(name, "swapped_choice") if entries.has_control(name) else None,
    }


def verdict(audit: Audit) -> list[str]:
    """Returns the audit's findings as prose, with one or two sentences per item."""
    lines = [_shortcut_verdict(audit.shortcuts)]
    if "position" in audit.shortcuts.found:
        lines.append("The position of an ending gives the answer away. To fix this, shuffle each case's endings.")
    for kind, is_right in (("right", True), ("wrong", False)):
        if words := [word for word in audit.words if (word.right > word.chance) == is_right]:
            lines.append(_words_verdict(audit.entries.name, kind, words))
    for kind, indices in audit.flagged().items():
        if indices:
            links = _case_links(audit, indices[:MAX_NAMED])
            more = ", ..." if len(indices) > MAX_NAMED else ""
            lines.append(
                LinkedText(f"{kind.capitalize()}: {counted(len(indices), 'cases')} (", *links.parts, f"{more}).")
            )
    if not any(audit.bad):
        lines.append("No case is a duplicate, or has a repeated or empty ending.")
    if not audit.entries.systems:
        lines.append("Labels were not checked. To check them, pass a system or a predictions file to --with.")
    elif not audit.doubtful:
        lines.append("No label is doubtful.")
    return [*lines, *_search_verdict(audit.search), *_kept_verdict(audit)]


def _words_verdict(set_name: str, kind: str, words: list[GiveawayWord]) -> LinkedText:
    links = [word_link(set_name, word.word) for word in words[:MAX_NAMED_WORDS]]
    example = words[0].example[:EXAMPLE_CHARACTERS]
    return LinkedText(f'Words typical of {kind} endings: "', *separated(links, '", "'), f'". For example: "{example}"')


def _case_links(audit: Audit, indices: list[int]) -> LinkedText:
    return LinkedText(*separated(case_link(audit.entries.name, case_id) for case_id in audit.ids(indices)))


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
        named = "; ".join(f"{row['file']} ({row['reason']})" for row in rows[:MAX_NAMED])
        others = f"; and {len(rows) - MAX_NAMED:,} more, which --json lists" if len(rows) > MAX_NAMED else ""
        lines.append(f"Not searched: {named}{others}.")
    return lines


def _unsearched_rows(search: SearchResult) -> list[Row]:
    return [{"file": without_location(redact(file)), "reason": reason} for file, reason in search.unsearched]


def _shortcut_verdict(results: ShortcutResults) -> str:
    size = len(results.groups)
    chance = f"{results.outcomes.chance:.1%}"
    if results.found:
        best = results.found[0]
        return (
            f"This set has a shortcut: {results.figures[best]['accuracy']:.1%} of its {counted(size, 'cases')} "
            f"can be solved from {SHORTCUTS[best]}, where chance is {chance}."
        )
    if results.is_too_small:
        independent = len(set(results.groups))
        groups = counted(independent, "groups that share", "group that shares")
        sharing = f", in {groups} a story or an ending," if independent < size else ""
        return f"This set is too small to test: {counted(size, 'cases')}{sharing} could hide even a strong shortcut."
    return (
        f"No shortcut was found in {counted(size, 'cases')}, where chance is {chance}. "
        f"A shortcut worth less than {100 * results.detectable:.1f} points could be missed."
    )


def _kept_verdict(audit: Audit) -> list[str]:
    if not (kept := audit.kept):
        return []
    size = int(kept.mask.sum())
    bad = len(audit.bad_indices())
    dropped = f"{bad:,} bad and {counted(len(kept.mask) - size - bad, 'easy cases')}"
    if not kept.shortcuts:
        return [f"No case remains after removing {dropped}, so {kept.file} was not written."]
    kept_results = kept.shortcuts
    lines = [
        f"Kept {counted(size, 'cases')} in {redact(kept.file)}, after removing {dropped}. "
        "An endings-only classifier that is retrained on the kept cases scores "
        f"{kept_results.figures[ENDINGS_ONLY]['accuracy']:.1%}, where chance is {kept_results.outcomes.chance:.1%}."
    ]
    if audit.doubtful:
        lines.append("Doubtful labels are listed for review. They did not cause any case to be dropped.")
    return lines


def _shortcut_rows(audit: Audit) -> list[Row]:
    kept_results = audit.kept and audit.kept.shortcuts
    return [
        {"shortcut": name, "accuracy": with_interval(metric), "p": p_value(metric["p"])}
        | ({"kept cases": with_interval(kept_results.figures[name])} if kept_results else {})
        for name, metric in audit.shortcuts.figures.items()
    ]


def _entry_rows(audit: Audit) -> list[Row]:
    rows = []
    for name in audit.entries.systems:
        on_all_cases, kept, swapped = map(with_interval, _entry_metrics(audit, name).values())
        row = {"entry": audit.entries.label(name), "rule": audit.entries.headline[name], "all cases": on_all_cases}
        rows.append(row | ({"kept cases": kept} if kept else {}) | {"shuffled context": swapped or "not known"})
    return rows


def tables(audit: Audit) -> list[list[Row]]:
    return list(filter(None, [_shortcut_rows(audit), _entry_rows(audit)]))


def as_report(audit: Audit) -> str:
    legend = (
        "Accuracy is in percent, with 95% intervals. Shortcuts are cross-validated.\n"
        "p tests whether a shortcut is above chance, with Holm's correction."
    )
    return "\n\n".join(["\n".join(verdict(audit)), *map(as_text, tables(audit)), legend])


def write_page(target: str, audit: Audit, inputs: PageInputs) -> None:
    entries = audit.entries
    shortcuts = audit.shortcuts.outcomes
    labels = {name: f"{name} (shortcut)" for name in shortcuts.systems}
    shown = entries.with_systems(shortcuts, labels)
    shown.about |= {labels[name]: SHORTCUT_DESCRIPTIONS[name] for name in shortcuts.systems}
    lists = {kind: indices for kind, indices in audit.flagged().items() if indices}
    if audit.kept:
        lists["kept"] = np.flatnonzero(audit.kept.mask).tolist()
        # Show only the file's name, so that the page does not reveal the author's folders.
        audit = replace(audit, kept=audit.kept._replace(file=files.name_of(audit.kept.file)))
    write_standalone(
        target,
        "audit",
        shown,
        inputs,
        {"lists": lists},
        verdict=verdict(audit),
        lists=lists,
        shortcuts=[row | {"shortcut": labels[row["shortcut"]]} for row in _shortcut_rows(audit)],
        entries=_entry_rows(audit),
        words=[_word_row(entries.name, word) for word in audit.words[:LISTED_CASES]],
        duplicates=[{"cases": _case_links(audit, group)} for group in audit.bad.duplicates[:LISTED_CASES]],
        doubtful=[_doubt_row(entries, doubt) for doubt in audit.doubtful[:LISTED_CASES]],
        overlaps=overlap_rows(entries, audit.search.overlaps[:LISTED_CASES]),
        unsearched=_unsearched_rows(audit.search),
        listed=LISTED_CASES,
        story_use=[],
    )


def _word_row(set_name: str, word: GiveawayWord) -> Row:
    return {
        "word": LinkedText(word_link(set_name, word.word)),
        "cases": f"{word.cases:,}",
        "in the right ending": f"{word.right:.0%}",
        "by chance": f"{word.chance:.0%}",
        "example": word.example,
    }


def _doubt_row(entries: Outcomes, doubt: Doubt) -> Row:
    case = entries.cases[doubt.case]
    answer = (entries.answers or [])[doubt.case]
    return {
        "case": LinkedText(case_link(entries.name, case.id)),
        "labelled ending": case.endings[answer - 1],
        "the entries' choice": case.endings[doubt.choice - 1],
        "confidence": f"{doubt.confidence:.3g}",
    }
