"""The `fit` and `evaluate` stages of any system. A set's answers are read only to fit on it, or after every choice."""

import json

from common import files
from common.cases import Case
from common.events import note
from common.job import Counts, Job
from common.tables import TEXTS, main_set, read_answers, read_cases, read_set, set_names
from model.data.chains import sample_chains, sources_in
from model.evaluation.cross_validation import read_cross_validation, save_cross_validation
from model.evaluation.judge import FOLDS, Judge
from model.evaluation.results import DETAILS_FILE, SetScores, truncation_note, write_results
from model.evaluation.saved import restore_learner, save_code, save_learner
from model.evaluation.scorers import Scorer
from model.evaluation.system import Learner
from model.settings import ComputeSettings


def fit(job: Job) -> Counts:
    if reason := _why_it_cannot_be_fitted(job):
        return {"left_out": reason}
    scorer, fitted_on = _scorer(job), job.settings["system"]["fitted_on"]
    if fitted_on in TEXTS:
        _fit_on_text(scorer, job.inputs[fitted_on])
    else:
        cases, answers = _labelled_cases(job)
        scores = Judge(scorer, job.work, 2 * len(cases)).cross_validated(cases, answers)
        save_cross_validation(job.output, cases, scores)
        if not isinstance(scorer.system, Learner):
            note("it is no Learner, so only its cross-validation is stored, and each evaluation fits it again")
            return {"fitted_on": fitted_on}
        scorer.fit(cases, answers)
    with scorer.faults_explained():
        save_learner(job, scorer.system)
    return {"fitted_on": fitted_on}


def _fit_on_text(scorer: Scorer, folder: str) -> None:
    chains = sample_chains(sources_in(folder, "train"), scorer.system.sample_sentences)
    with scorer.faults_explained():
        scorer.system.fit_text([*chain.context, chain.targets[-1][1]] for chain in chains)


def evaluate(job: Job) -> Counts:
    declared, cloze = job.settings["system"], job.inputs["cloze"]
    if reason := _why_it_cannot_be_fitted(job):
        write_results(job.output, cloze, declared, {}, {})
        return {"left_out": reason}
    every_set, fitted_on = read_cases(cloze), declared.get("fitted_on")
    leading, skipped = main_set(every_set), _skipped_sets(job, every_set)
    sets = {name: cases for name, cases in every_set.items() if name not in skipped}
    # The validation set only serves to choose by, so it is spared the control unless there is no test set.
    swapped = {name for name in sets if name != "validation" or name == leading}

    scorer = _scorer(job)
    passes = [name for name in (*sets, *swapped) if name != fitted_on]
    judge = Judge(scorer, job.work, sum(len(sets[name]) for name in passes))
    if fitted_on and isinstance(scorer.system, Learner):
        restore_learner(job.inputs["fit"], scorer.system)
    elif fitted_on:
        judge.fit_when_needed(*_labelled_cases(job))
    scores = {}
    for name, cases in sets.items():
        if name == fitted_on:
            real, with_another_story = read_cross_validation(job.inputs["fit"])
            scores[name] = SetScores(real, with_another_story if name in swapped else [])
        else:
            scores[name] = judge.scores(cases, swap=name in swapped)
    judge.fit_now()
    details = scorer.details(sets[leading]) if leading in sets else {}
    details["explained_sets"] = {name: scorer.system.explanations(cases) for name, cases in sets.items()}
    files.write_bytes(f"{job.output}/{DETAILS_FILE}", json.dumps(details).encode())
    truncated = {name: scorer.count_truncated(cases) for name, cases in sets.items()}
    write_results(job.output, cloze, declared | {"contaminated": bool(scorer.system.contaminated)}, scores, truncated)
    save_code(job, job.output)
    sizes = {name: len(cases) for name, cases in sets.items()}
    cuts = [f"in {name}, {truncation_note(count, sizes[name])}" for name, count in truncated.items() if count]
    for message in cuts:
        note(message)
    return {"cases": sizes, "skipped": skipped, "note": "; ".join(filter(None, [str(scorer.system.note), *cuts]))}


def _scorer(job: Job) -> Scorer:
    if "compute" in job.settings:
        from model.hardware import Hardware  # It imports torch, which the other systems are spared.

        Hardware.set_up(job.section("compute", ComputeSettings))
    return Scorer(job)


def _labelled_cases(job: Job) -> tuple[list[Case], list[int]]:
    """Of the set that the system is fitted on. There are none if it is absent or has no answers."""
    cloze, name = job.inputs["cloze"], job.settings["system"]["fitted_on"]
    answers = read_answers(cloze, name) if name in set_names(cloze) else None
    return (read_set(cloze, name), answers) if answers else ([], [])


def _why_it_cannot_be_fitted(job: Job) -> str:
    declared = job.settings["system"]
    if declared["supervised"] and len({case.story_id for case in _labelled_cases(job)[0]}) < FOLDS:
        return f"It is fitted on the {declared['fitted_on']} set, which needs at least {FOLDS} stories with answers."
    return ""


def _skipped_sets(job: Job, sets: dict[str, list[Case]]) -> dict[str, str]:
    """Those that the system must not score, each with the reason."""
    declared, skipped = job.settings["system"], {}
    fitted_on = declared["fitted_on"] if declared["supervised"] else None
    seen = {case.story_id for case in sets[fitted_on]} if fitted_on else set()
    for name, cases in sets.items():
        if name not in declared.get("sets", sets):
            skipped[name] = f"It is not among systems.{declared['name']}.sets."
        elif name != fitted_on and (shared := seen & {case.story_id for case in cases}):
            skipped[name] = f"It was fitted on {fitted_on}, which has {len(shared):,} of these stories."
            note(f"{name} is not scored. {skipped[name]}")
    return skipped
