"""The `cloze` stage: writes every set of cases, such as `validation` and `test`.

For the sets with `hold_out`, it also writes fingerprints: the cases' normalised words, without the answers. Later
stages use the fingerprints to remove those cases from the training text.
"""

from dataclasses import replace

from common import files
from common.errors import InputError
from common.events import note
from common.job import Counts, Job
from common.plurals import counted
from common.tables import SPLITS, write_set
from pipelines.pairs.leaks import write_held_out_cases
from pipelines.settings import ClozeSettings, SetSettings
from pipelines.stories.sets import CaseSet, read_case_set


def _read_set(job: Job, name: str) -> CaseSet:
    declared = job.rows("sets", SetSettings)[name]
    setting = f"sets.{name}.answers"
    if declared.answers == "auto" and name in SPLITS:
        declared = replace(declared, answers=job.section("cloze", ClozeSettings).answers)
        setting = "cloze.answers"
    cases, *answers = (file["url"] for file in job.data[name])
    return read_case_set(cases, answers[0] if answers else None, declared, setting)


def _read_sets(job: Job) -> dict[str, CaseSet]:
    sets = {name: _read_set(job, name) for name in job.data}
    if sets.keys() >= set(SPLITS):
        validation, test = ({case.story_id for case in sets[split].cases} for split in SPLITS)
        if shared := validation & test:
            stories = counted(len(shared), "stories")
            raise InputError(
                f"{sets['validation'].url} and {sets['test'].url} overlap in {stories}. A system that is "
                "fitted or selected on the validation set must not be tested on the same stories. Set data.validation "
                "and data.test to sets of the same release, or delete those cases from one file."
            )
    return sets


def check(job: Job) -> None:
    _read_sets(job)


def require_answers(job: Job, sets: list[str]) -> None:
    for name in sets:
        if name not in job.data or not _read_set(job, name).answers:
            raise InputError(
                f"A supervised system is fitted on the {name} set, which is missing or has no answers. "
                f"Set sets.{name}.path to a file with answers."
            )


def prepare_cloze(job: Job) -> Counts:
    sets = _read_sets(job)
    declared = job.rows("sets", SetSettings)
    for name, case_set in sets.items():
        write_set(job.output, name, case_set.cases, case_set.answers)
        if case_set.remarks:
            note(f"{files.name_of(case_set.url)}: {'; '.join(case_set.remarks)}")
    held_out = [case for name in sets if declared[name].hold_out for case in sets[name].cases]
    write_held_out_cases(job.output, held_out)
    return {
        name: {"cases": len(case_set.cases), "labelled": bool(case_set.answers), "remarks": case_set.remarks}
        for name, case_set in sets.items()
    }
