"""The `cloze` stage: every set of cases, and the fingerprints of those that are held out, without their labels."""

from dataclasses import replace

from common import files
from common.errors import InputError
from common.events import note
from common.job import Counts, Job
from common.tables import SPLITS, write_set
from pipelines.pairs.leaks import write_held_out_cases
from pipelines.settings import ClozeSettings, SetSettings
from pipelines.stories.sets import CaseSet, read_case_set


def _read_set(job: Job, name: str) -> CaseSet:
    declared, setting = job.rows("sets", SetSettings)[name], f"sets.{name}.answers"
    if declared.answers == "auto" and name in SPLITS:
        declared, setting = replace(declared, answers=job.section("cloze", ClozeSettings).answers), "cloze.answers"
    cases, *answers = (file["url"] for file in job.data[name])
    return read_case_set(cases, answers[0] if answers else None, declared, setting)


def _read_sets(job: Job) -> dict[str, CaseSet]:
    sets = {name: _read_set(job, name) for name in job.data}
    if sets.keys() >= set(SPLITS):
        validation, test = ({case.story_id for case in sets[split].cases} for split in SPLITS)
        if shared := validation & test:
            raise InputError(
                f"{sets['validation'].url} and {sets['test'].url} overlap in {len(shared):,} stories. Whatever is "
                "fitted or chosen on the validation set must not be scored on them. Use sets of one release "
                "(data.validation, data.test), or delete those cases from one."
            )
    return sets


def check(job: Job) -> None:
    _read_sets(job)


def require_answers(job: Job, sets: list[str]) -> None:
    for name in sets:
        if name not in job.data or not _read_set(job, name).answers:
            raise InputError(
                f"A supervised system is fitted on the {name} set with answers. Set sets.{name}.path to such a file."
            )


def prepare_cloze(job: Job) -> Counts:
    sets, declared = _read_sets(job), job.rows("sets", SetSettings)
    for name, found in sets.items():
        write_set(job.output, name, found.cases, found.answers)
        if found.remarks:
            note(f"{files.name_of(found.url)}: {'; '.join(found.remarks)}")
    held_out = [case for name in sets if declared[name].hold_out for case in sets[name].cases]
    write_held_out_cases(job.output, held_out)
    return {
        name: {"cases": len(found.cases), "labelled": bool(found.answers), "remarks": found.remarks}
        for name, found in sets.items()
    }
