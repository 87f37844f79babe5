"""Reads the samples that lm-evaluation-harness logs for a multiple-choice task with --log_samples.

A sample is matched with a case by its story and its endings. Its ids only say which case to try first.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from common.cases import ACC, ACC_NORM, Case, correct_choices, is_tie, per_character
from common.errors import InputError
from common.text import story_key
from pipelines.predictions.records import Predictions, choices_by_score, normalised_id
from pipelines.reading.records import Record
from pipelines.reading.tables import cell_text, flatten
from pipelines.stories.lead_ins import without_wikihow_marks

_ID = re.compile(r"\w*id|ind|idx", re.IGNORECASE)
# This many samples are searched for any case's story, to learn whether the log has stories at all.
PROBED_SAMPLES = 5


class Sample(NamedTuple):
    line: int
    place: Any
    ids: list[str]
    # All its document's and its prompt's letters and digits.
    text: str
    prompt: str
    continuations: list[str]
    log_likelihoods: list[float]
    # By rule, whether the harness took its choice for right.
    marks: dict[str, Any]


def is_harness_sample(record: Record) -> bool:
    return isinstance(record.value, dict) and record.value.keys() >= {"doc_id", "filtered_resps"}


def read_samples(
    url: str, records: Iterable[Record], cases: list[Case], answers: list[int], wanted_rule: str
) -> Predictions:
    rule = wanted_rule if wanted_rule in (ACC_NORM, "sum") else ACC
    samples = [_sample(url, line, value) for line, value, _ in islice(records, len(cases) + 1)]
    matcher = _Matcher(url, cases, samples)
    scores: list[list[float] | None] = []
    disagreements = 0
    for case, answer, (sample, order) in zip(cases, answers, matcher.samples_by_case(), strict=True):
        row = [sample.log_likelihoods[place] for place in order]
        if rule == ACC_NORM:
            # The harness puts one space between a context and a choice, and counts only the choice.
            asked = [sample.continuations[place].removeprefix(" ") for place in order if sample.continuations]
            row = per_character(asked or case.endings, row)
        scores.append(row)
        mark, is_right = sample.marks.get(rule), row.index(max(row)) + 1 in correct_choices(case, answer)
        disagreements += mark in (0, 1) and not is_tie(case, row) and mark != is_right
    remarks = [f"the harness's samples were matched by {matcher.matched_by}"]
    if disagreements:
        remarks.append(f"warning: its own `{rule}` disagrees with the cases' answers on {disagreements:,} cases")
    return Predictions(choices_by_score(cases, scores), rule, scores, remarks=tuple(remarks))


def _sample(url: str, line: int, value: Any) -> Sample:
    try:
        log_likelihoods = [float(total) for total, _ in value["filtered_resps"]]
        # Older releases log the requests as lists.
        arguments = value.get("arguments") or []
        if isinstance(arguments, dict):
            arguments = [[request["arg_0"], request["arg_1"]] for request in arguments.values()]
        document = flatten(value.get("doc") or {})
        prompt = str(arguments[0][0]) if arguments else ""
        continuations = [str(continuation) for _, continuation in arguments]
    except (KeyError, TypeError, ValueError, AttributeError):
        log_likelihoods = []
    if not log_likelihoods or any(map(math.isnan, log_likelihoods)):
        raise InputError(f"{url}, line {line}: it has no log-likelihoods. Give the samples of a multiple_choice task.")
    # Some of TruthfulQA's choices are blank, and its cases lack those.
    if blank := {index for index, text in enumerate(continuations) if not text.strip()}:
        log_likelihoods = [total for index, total in enumerate(log_likelihoods) if index not in blank]
        continuations = [text for text in continuations if text.strip()]
    ids = [normalised_id(cell_text(item)) for name, item in document.items() if _ID.fullmatch(name)]
    marks = {rule: value.get(rule) for rule in (ACC, ACC_NORM)}
    text = " ".join(map(_key, [*document.values(), prompt, *continuations]))
    return Sample(line, value.get("doc_id"), ids, text, prompt, continuations, log_likelihoods, marks)


def _key(text: Any) -> str:
    """Returns the text without markup, case and punctuation, which a task may change."""
    return story_key([without_wikihow_marks(cell_text(text))])


def _option(continuation: str, prompt: str) -> str:
    """Returns the continuation or, if it is a letter, the option that the prompt's last line with that letter gives."""
    letter = re.fullmatch(r"\s*\(?(\w)\)?", continuation)
    offered = re.findall(rf"(?m)^\s*\(?{letter[1]}[.):]\s(.*)", prompt) if letter else []
    return offered[-1] if offered else continuation


class _Matcher:
    def __init__(self, url: str, cases: list[Case], samples: list[Sample]) -> None:
        self._url, self._cases, self._samples = url, cases, samples
        self._stories = [list(map(_key, [*case.context, case.question, case.following])) for case in cases]
        self._endings = [list(map(_key, case.endings)) for case in cases]
        self._by_id: defaultdict[str, list[int]] = defaultdict(list)
        self._by_endings: defaultdict[frozenset[str], list[int]] = defaultdict(list)
        self._by_prompt: defaultdict[str, list[int]] = defaultdict(list)
        for place, case in enumerate(cases):
            self._by_prompt["".join(self._stories[place]) + _key(case.lead_in)].append(place)
            self._by_id[normalised_id(case.id)].append(place)
            self._by_endings[frozenset(self._endings[place])].append(place)
        probed = samples[:PROBED_SAMPLES]
        self._has_stories = any(self._has_story(sample, place) for sample in probed for place in range(len(cases)))
        self._has_text = self._has_stories or any(len(text) > 2 for sample in probed for text in sample.continuations)

    @property
    def matched_by(self) -> str:
        return "their text" if self._has_text else "their ids or places, since they hold no text"

    def samples_by_case(self) -> list[tuple[Sample, list[int]]]:
        """Returns each case's sample, with the indices that it gives the case's endings."""
        matched: dict[int, tuple[Sample, list[int]]] = {}
        for sample in self._samples:
            free = (place for place in self._candidates(sample) if place not in matched)
            if not (match := next(self._fitting(sample, free), None)):
                raise InputError(
                    f"{self._url}, line {sample.line}: its story and endings are not those of any case, or of one "
                    "that an earlier line has. Give the task's own cases, and each one sample."
                )
            matched[match[0]] = sample, match[1]
        if missing := [case for place, case in enumerate(self._cases) if place not in matched]:
            raise InputError(
                f"{self._url} has no sample for {len(missing):,} cases, such as the id {missing[0].id!r}. "
                "Run the task with no --limit."
            )
        return [matched[place] for place in range(len(self._cases))]

    def _candidates(self, sample: Sample) -> Iterator[int]:
        by_id = [place for case_id in sample.ids for place in self._by_id.get(case_id, ())]
        by_place = [sample.place] if sample.place in range(len(self._cases)) else []
        # The ids of cases that had none only number them, and say nothing of a document's own.
        is_numbered = all(self._cases[place].id == str(place + 1) for place in by_id)
        claimed = [*by_place, *by_id] if is_numbered else [*by_id, *by_place]
        if not self._has_text:
            return iter(claimed[:1])
        alike = self._by_endings.get(frozenset(map(_key, sample.continuations))) or range(len(self._cases))
        # Cases may differ only in their lead-in, as a cause and an effect do. A task may word that otherwise.
        with_lead_in = (place for place in chain(claimed, alike) if _key(self._cases[place].lead_in) in sample.text)
        exact = self._by_prompt.get(_key(sample.prompt), [])
        return chain(filter(exact.__contains__, claimed), exact, with_lead_in, claimed, alike)

    def _fitting(self, sample: Sample, places: Iterable[int]) -> Iterator[tuple[int, list[int]]]:
        for place in places:
            if (not self._has_stories or self._has_story(sample, place)) and (order := self._order(sample, place)):
                yield place, order

    def _has_story(self, sample: Sample, place: int) -> bool:
        return all(part in sample.text for part in self._stories[place])

    def _order(self, sample: Sample, place: int) -> list[int]:
        """Returns the sample's index for each ending, or nothing if it lacks one. A prompt may list them by letter."""
        endings = self._endings[place]
        # With `acc_mutual_info`, every ending is asked again after no story.
        if len(sample.log_likelihoods) not in (len(endings), 2 * len(endings)):
            return []
        asked = [_key(_option(text, sample.prompt)) for text in sample.continuations[: len(endings)]]
        if asked != endings and sorted(asked) == sorted(endings):
            return list(map(asked.index, endings))
        is_in_text = not self._has_text or all(ending in sample.text for ending in endings)
        return list(range(len(endings))) if is_in_text else []
