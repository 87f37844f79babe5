"""Reads the samples that lm-evaluation-harness logs for a multiple-choice task with --log_samples.

A sample is matched to a case by its story and endings. The sample's ids only decide which case is tried first.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from common.cases import ACC, ACC_NORM, Case, correct_choices, is_tie, per_character
from common.errors import InputError
from common.plurals import counted
from common.text import story_key
from pipelines.predictions.records import Predictions, choices_by_score, normalised_id
from pipelines.reading.records import Record
from pipelines.reading.tables import cell_text, flatten
from pipelines.stories.lead_ins import without_wikihow_marks

_ID = re.compile(r"\w*id|ind|idx", re.IGNORECASE)
# Some logs omit the stories. A log is assumed to omit them if none of this many first samples contains a case's story.
PROBED_SAMPLES = 5


class Sample(NamedTuple):
    line: int
    # The harness's index of the document in its task.
    doc_id: Any
    ids: list[str]
    # The letters and digits of the sample's document, prompt and continuations.
    text: str
    prompt: str
    continuations: list[str]
    log_likelihoods: list[float]
    # For `acc` and `acc_norm`, whether the harness graded the sample as correct (1) or wrong (0).
    grades: dict[str, Any]


def is_harness_sample(record: Record) -> bool:
    return isinstance(record.value, dict) and record.value.keys() >= {"doc_id", "filtered_resps"}


def read_samples(
    url: str, records: Iterable[Record], cases: list[Case], answers: list[int], wanted_rule: str
) -> Predictions:
    rule = wanted_rule if wanted_rule in (ACC_NORM, "sum") else ACC
    samples = [_parse_sample(url, line, value) for line, value, _ in islice(records, len(cases) + 1)]
    matcher = _Matcher(url, cases, samples)
    scores: list[list[float] | None] = []
    disagreements = 0
    for case, answer, (sample, order) in zip(cases, answers, matcher.samples_by_case(), strict=True):
        row = [sample.log_likelihoods[index] for index in order]
        if rule == ACC_NORM:
            # The harness puts one space between a context and a choice, and `acc_norm` does not count that space.
            scored_endings = [sample.continuations[index].removeprefix(" ") for index in order if sample.continuations]
            row = per_character(scored_endings or case.endings, row)
        scores.append(row)
        grade = sample.grades.get(rule)
        is_correct = row.index(max(row)) + 1 in correct_choices(case, answer)
        if grade in (0, 1) and not is_tie(case, row) and grade != is_correct:
            disagreements += 1
    remarks = [f"the harness's samples were matched by {matcher.matched_by}"]
    if disagreements:
        remarks.append(
            f"warning: the harness's `{rule}` disagrees with the cases' answers on {counted(disagreements, 'cases')}"
        )
    return Predictions(choices_by_score(cases, scores), rule, scores, remarks=tuple(remarks))


def _parse_sample(url: str, line: int, value: Any) -> Sample:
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
        raise InputError(
            f"{url}, line {line}: the sample has no log-likelihoods. Use the samples of a multiple_choice task."
        )
    # Some of TruthfulQA's choices are blank. The cases omit those choices, so they are dropped here too.
    if blank := {index for index, text in enumerate(continuations) if not text.strip()}:
        log_likelihoods = [total for index, total in enumerate(log_likelihoods) if index not in blank]
        continuations = [text for text in continuations if text.strip()]
    ids = [normalised_id(cell_text(item)) for name, item in document.items() if _ID.fullmatch(name)]
    grades = {rule: value.get(rule) for rule in (ACC, ACC_NORM)}
    text = " ".join(map(_normalised, [*document.values(), prompt, *continuations]))
    return Sample(line, value.get("doc_id"), ids, text, prompt, continuations, log_likelihoods, grades)


def _normalised(text: Any) -> str:
    """Returns the text without markup, case and punctuation, which a task may change."""
    return story_key([without_wikihow_marks(cell_text(text))])


def _option_text(continuation: str, prompt: str) -> str:
    """Returns the continuation's text. For a letter such as "B", returns the prompt's last option labelled "B"."""
    letter = re.fullmatch(r"\s*\(?(\w)\)?", continuation)
    offered = re.findall(rf"(?m)^\s*\(?{letter[1]}[.):]\s(.*)", prompt) if letter else []
    return offered[-1] if offered else continuation


class _Matcher:
    def __init__(self, url: str, cases: list[Case], samples: list[Sample]) -> None:
        self._url = url
        self._cases = cases
        self._samples = samples
        self._stories = [list(map(_normalised, [*case.context, case.question, case.following])) for case in cases]
        self._endings = [list(map(_normalised, case.endings)) for case in cases]
        # Lookup tables from an id, a set of endings or a prompt to the indices of the cases that have it.
        self._by_id: defaultdict[str, list[int]] = defaultdict(list)
        self._by_endings: defaultdict[frozenset[str], list[int]] = defaultdict(list)
        self._by_prompt: defaultdict[str, list[int]] = defaultdict(list)
        for index, case in enumerate(cases):
            self._by_prompt["".join(self._stories[index]) + _normalised(case.lead_in)].append(index)
            self._by_id[normalised_id(case.id)].append(index)
            self._by_endings[frozenset(self._endings[index])].append(index)
        probed = samples[:PROBED_SAMPLES]
        self._has_stories = any(self._has_story(sample, index) for sample in probed for index in range(len(cases)))
        self._has_text = self._has_stories or any(len(text) > 2 for sample in probed for text in sample.continuations)

    @property
    def matched_by(self) -> str:
        return "their text" if self._has_text else "their ids or positions, since they contain no text"

    def samples_by_case(self) -> list[tuple[Sample, list[int]]]:
        """Returns each case's sample, and the index of each of the case's endings within that sample."""
        matched: dict[int, tuple[Sample, list[int]]] = {}
        for sample in self._samples:
            unmatched = (index for index in self._candidates(sample) if index not in matched)
            if not (match := next(self._matching_cases(sample, unmatched), None)):
                raise InputError(
                    f"{self._url}, line {sample.line}: the sample's story and endings match no case, or only a case "
                    "that an earlier line matched. Use the cases that the task was run on, with one sample per case."
                )
            case_index, order = match
            matched[case_index] = sample, order
        if missing := [case for index, case in enumerate(self._cases) if index not in matched]:
            raise InputError(
                f"{self._url} has no sample for {counted(len(missing), 'cases')}, such as the id {missing[0].id!r}. "
                "Run the task without --limit."
            )
        return [matched[index] for index in range(len(self._cases))]

    def _candidates(self, sample: Sample) -> Iterator[int]:
        """Returns the indices of the cases that the sample may belong to, the most likely first."""
        by_id = [index for case_id in sample.ids for index in self._by_id.get(case_id, ())]
        by_position = [sample.doc_id] if sample.doc_id in range(len(self._cases)) else []
        # If the cases had no ids and were numbered from 1, try the position first. Those numbers are unrelated to the
        # ids in the harness's documents.
        is_numbered = all(self._cases[index].id == str(index + 1) for index in by_id)
        by_id_or_position = [*by_position, *by_id] if is_numbered else [*by_id, *by_position]
        if not self._has_text:
            return iter(by_id_or_position[:1])
        with_same_endings = self._by_endings.get(frozenset(map(_normalised, sample.continuations))) or range(
            len(self._cases)
        )
        # Prefer a case whose `lead_in` (the start of the ending's sentence) is in the sample, since two cases may
        # differ only there, as in COPA's "because" and "therefore". Do not require it, since a task may reword it.
        with_lead_in = (
            i for i in chain(by_id_or_position, with_same_endings) if _normalised(self._cases[i].lead_in) in sample.text
        )
        with_same_prompt = self._by_prompt.get(_normalised(sample.prompt), [])
        with_same_id_and_prompt = (index for index in by_id_or_position if index in with_same_prompt)
        return chain(with_same_id_and_prompt, with_same_prompt, with_lead_in, by_id_or_position, with_same_endings)

    def _matching_cases(self, sample: Sample, case_indices: Iterable[int]) -> Iterator[tuple[int, list[int]]]:
        for index in case_indices:
            if (not self._has_stories or self._has_story(sample, index)) and (
                order := self._ending_order(sample, index)
            ):
                yield index, order

    def _has_story(self, sample: Sample, case_index: int) -> bool:
        return all(part in sample.text for part in self._stories[case_index])

    def _ending_order(self, sample: Sample, case_index: int) -> list[int]:
        """Returns the index of each of the case's endings in the sample, or [] if the sample lacks an ending."""
        endings = self._endings[case_index]
        # Allow two scores per ending: with `acc_mutual_info`, the harness scores each ending again without the story.
        if len(sample.log_likelihoods) not in (len(endings), 2 * len(endings)):
            return []
        sample_endings = [
            _normalised(_option_text(text, sample.prompt)) for text in sample.continuations[: len(endings)]
        ]
        if sample_endings != endings and sorted(sample_endings) == sorted(endings):
            return list(map(sample_endings.index, endings))
        is_in_text = not self._has_text or all(ending in sample.text for ending in endings)
        return list(range(len(endings))) if is_in_text else []
