"""The `fit` and `evaluate` stages of any system. A set's answers are read only to fit on it, or after every choice."""

import json
from typing import Any

from common import files
from common.cases import Case
from common.events import note
from common.job import Counts, Job
from common.tables import TEXTS, main_set, read_answers, read_cases, read_set, set_names
from model.data.chains import sample_chains, sources_in
from model.evaluation.cross_validation import read_cross_validation, save_cross_validation
from model.evaluation.evaluator import FOLDS, Evaluator
from model.evaluation.registry import SystemConfig, SystemSpec
from model.evaluation.results import DETAILS_FILE, SetScores, truncation_note, write_results
from model.evaluation.saved import restore_learner, save_code, save_learner
from model.evaluation.scorers import Scorer
from model.settings import ComputeSettings


def fit(job: Job, system: dict[str, Any]) -> Counts:
    config = _system_config(job, system)
    if reason := _skip_reason(config):
        return {"left_out": reason}

    scorer, fitted_on = _scorer(config), config.system.fitted_on
    if fitted_on in TEXTS:
        chains = sample_chains(sources_in(job.inputs[fitted_on], "train"), scorer.system.sample_sentences)
        with scorer.explain_user_errors():
            scorer.system.fit_text([*chain.context, chain.targets[-1][1]] for chain in chains)
    else:
        cases, answers = _labelled_cases(config)
        scores = Evaluator(scorer, job.work, 2 * len(cases)).cross_validate(cases, answers)
        save_cross_validation(job.output, cases, scores)
        scorer.fit(cases, answers)
    with scorer.explain_user_errors():
        save_learner(job.output, config, scorer.system)
    return {"fitted_on": fitted_on}


def evaluate(job: Job, system: dict[str, Any]) -> Counts:
    config, cloze = _system_config(job, system), job.inputs["cloze"]
    spec = config.system
    if reason := _skip_reason(config):
        write_results(job.output, cloze, spec, {}, {}, contaminated=False)
        return {"left_out": reason}

    every_set = read_cases(cloze)
    main, skipped = main_set(every_set), _skipped_sets(spec, every_set)
    sets = {name: cases for name, cases in every_set.items() if name not in skipped}
    # The validation set is only for model selection, so it gets no swapped-story control unless there is no test set.
    swapped = {name for name in sets if name != "validation" or name == main}

    scorer = _scorer(config)
    if spec.fitted_on:
        restore_learner(job.inputs["fit"], scorer.system)
    predictions = sum(len(sets[name]) for name in (*sets, *swapped) if name != spec.fitted_on)
    evaluator, scores = Evaluator(scorer, job.work, predictions), {}
    for name, cases in sets.items():
        if name == spec.fitted_on:
            real, with_another_story = read_cross_validation(job.inputs["fit"])
            scores[name] = SetScores(real, with_another_story if name in swapped else [])
        else:
            scores[name] = evaluator.score(cases, swap=name in swapped)

    details = scorer.details(sets[main]) if main in sets else {}
    details["explained_sets"] = {name: scorer.system.explanations(cases) for name, cases in sets.items()}
    files.write_bytes(f"{job.output}/{DETAILS_FILE}", json.dumps(details).encode())
    truncated = {name: scorer.count_truncated(cases) for name, cases in sets.items()}
    write_results(job.output, cloze, spec, scores, truncated, bool(scorer.system.contaminated))
    save_code(job.output, config)

    sizes = {name: len(cases) for name, cases in sets.items()}
    notes = [f"in {name}, {truncation_note(count, sizes[name])}" for name, count in truncated.items() if count]
    for message in notes:
        note(message)
    return {"cases": sizes, "skipped": skipped, "note": "; ".join(filter(None, [str(scorer.system.note), *notes]))}


def _system_config(job: Job, system: dict[str, Any]) -> SystemConfig:
    return SystemConfig(
        system=SystemSpec(**system), settings=job.settings, inputs=job.inputs, user_files=job.user_files
    )


def _scorer(config: SystemConfig) -> Scorer:
    if "compute" in config.settings:
        from model.hardware import Hardware  # It imports torch, which the other systems do without.

        Hardware.set_up(config.section("compute", ComputeSettings))
    return Scorer(config)


def _labelled_cases(config: SystemConfig) -> tuple[list[Case], list[int]]:
    """Returns the cases and answers that the system is fitted on: none if that set is absent or has no answers."""
    cloze, name = config.inputs["cloze"], config.system.fitted_on
    answers = read_answers(cloze, name) if name in set_names(cloze) else None
    return (read_set(cloze, name), answers) if answers else ([], [])


def _skip_reason(config: SystemConfig) -> str:
    spec = config.system
    if spec.supervised and len({case.story_id for case in _labelled_cases(config)[0]}) < FOLDS:
        return f"It is fitted on the {spec.fitted_on} set, which needs at least {FOLDS} stories with answers."
    return ""


def _skipped_sets(spec: SystemSpec, sets: dict[str, list[Case]]) -> dict[str, str]:
    """Returns the reason for each set that the system must not score."""
    seen = {case.story_id for case in sets[spec.fitted_on]} if spec.supervised else set()
    skipped = {}
    for name, cases in sets.items():
        if name not in (spec.sets or sets):
            skipped[name] = f"It is not among systems.{spec.name}.sets."
        elif name != spec.fitted_on and (shared := seen & {case.story_id for case in cases}):
            skipped[name] = f"It was fitted on {spec.fitted_on}, which has {len(shared):,} of these stories."
            note(f"{name} is not scored. {skipped[name]}")
    return skipped
