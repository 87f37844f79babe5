"""The `cloze` stage: the validation and test sets, and their fingerprints without labels."""

import pyarrow as pa

from common.errors import InputError
from common.job import Counts, Job
from common.tables import CASES, Case, write_table
from pipelines.pairs.fingerprints import letters, run_fingerprints, write_fingerprints
from pipelines.settings import ClozeSettings
from pipelines.stories.readers import answers_of, cases_of, cloze_table

Sets = dict[str, tuple[list[Case], list[int] | None]]


def _read(job: Job) -> Sets:
    numbering = job.section("cloze", ClozeSettings).answers
    tables = {split: cloze_table(found[0]["url"]) for split, found in job.data.items()}
    sets = {split: (cases_of(table), answers_of(table, numbering)) for split, table in tables.items()}
    stories = [{letters("".join(case.context)) for case in cases} for cases, _ in sets.values()]
    if len(stories) == 2 and (shared := stories[0] & stories[1]):
        raise InputError(
            f"{tables['validation'].url} and {tables['test'].url} overlap in {len(shared):,} stories. Whatever is "
            "fitted or chosen on the validation set must not be scored on them. Use sets of one release "
            "(data.validation, data.test), or delete those cases from one."
        )
    return sets


def check(job: Job) -> None:
    _read(job)


def require_answers(job: Job) -> None:
    _, answers = _read(job).get("validation", ([], None))
    if not answers:
        raise InputError("A supervised system is fitted on a validation set with answers. Set data.validation to one.")


def prepare_cloze(job: Job) -> Counts:
    sets = _read(job)
    for split, (cases, answers) in sets.items():
        table = pa.table([*zip(*cases, strict=True), answers or [None] * len(cases)], schema=CASES)
        write_table(f"{job.output}/{split}.parquet", [table], CASES)
    told = ([*case.context, ending] for cases, _ in sets.values() for case in cases for ending in case.endings)
    write_fingerprints(job.output, (run for story in told for run in run_fingerprints(story)))
    return {split: {"cases": len(cases), "labelled": bool(answers)} for split, (cases, answers) in sets.items()}
