"""A set: a file of cases with their answers, which may lie in a file of their own."""

from typing import NamedTuple

from common import files
from common.cases import Case
from pipelines.settings import SetSettings
from pipelines.stories.answers import answers_of, table_of_answers
from pipelines.stories.cases import cases_of, cloze_table, how_it_was_read


class CaseSet(NamedTuple):
    url: str
    cases: list[Case]
    answers: list[int] | None
    remarks: list[str]


def read_case_set(url: str, answers_url: str | None, declared: SetSettings, setting: str) -> CaseSet:
    """`setting` names the one that `declared.answers` came from."""
    table = cloze_table(url, declared)
    cases = cases_of(table)
    remarks = how_it_was_read(table, cases)
    if answers_url:
        table = table_of_answers(answers_url, table)
        remarks.append(f"its answers were read from {files.name_of(answers_url)}")
    answers, remark = answers_of(table, cases, declared.answers, setting)
    remarks.append(remark if answers else "it has no answers, so it gets choices and no accuracy")
    if repeating := sum(len(set(case.endings)) < len(case.endings) for case in cases):
        remarks.append(f"{repeating:,} cases list an ending twice, and either copy of a right one counts")
    return CaseSet(url, cases, answers, list(filter(None, remarks)))
