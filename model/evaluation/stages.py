"""The `fit` and `evaluate` stages of any system.

A case is a story with its candidate endings. `fit` trains a system, and `evaluate` scores each set of cases, such as
the validation and test sets. `fit` reads a set's answers to train. `evaluate` compares a system's choices with the
answers only after it has scored all the cases.

The shuffled-context control scores each case's endings again, with another case's story as the context.
"""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from common import files
from common.cases import Case
from common.events import note
from common.job import EARLIER, Counts, Job
from common.tables import OVERLAPS_FILE, TEXTS, main_set, read_answers, read_cases, read_set, set_names
from model.data.chains import sample_chains, sources_in
from model.evaluation.cross_validation import FittedCases, read_cross_validation, save_cross_validation
from model.evaluation.evaluator import FOLDS, Evaluator, digest_of_cases
from model.evaluation.registry import SystemConfig, SystemSpec
from model.evaluation.results import DETAILS_FILE, SetResults, SetScores, truncation_note, write_results
from model.evaluation.saved import restore_learner, save_learned, save_system
from model.evaluation.scorers import Scorer
from model.settings import ComputeSettings
from model.user_code.reads import recording


class _ScoredSet(NamedTuple):
    scores: SetScores
    details: dict[str, Any]
    explained: list[Any]
    truncated: int


def fit(job: Job, system: dict[str, Any]) -> Counts:
    """Fits the system on text or on labelled cases, and saves it. A supervised system is also cross-validated."""
    config = _system_config(job, system)
    if reason := _skip_reason(config):
        return {"left_out": reason}

    scorer = _scorer(job, config)
    fitted_on = config.system.fitted_on
    if fitted_on in TEXTS:
        chains = sample_chains(sources_in(job.inputs[fitted_on], "train"), scorer.system.sample_sentences)
        with scorer.running():
            scorer.system.fit_text([*chain.context, chain.targets[-1][1]] for chain in chains)
    else:
        cases, answers = _labelled_cases(config)
        # Each case is scored twice: with its own story, and in the shuffled-context control.
        scores = Evaluator(scorer, job.work, cases + cases).cross_validate(cases, answers)
        save_cross_validation(job.output, cases, scores)
        scorer.fit(cases, answers)
    with scorer.running():
        save_learned(job.output, scorer.system)
    scorer.save_code(job.output, has_scored=fitted_on not in TEXTS)
    save_system(job.output, config)
    return {"fitted_on": fitted_on}


def evaluate(job: Job, system: dict[str, Any]) -> Counts:
    """Scores each set of cases with the system, and writes the metrics, predictions and details."""
    config = _system_config(job, system)
    cloze = job.inputs["cloze"]
    spec = config.system
    if reason := _skip_reason(config):
        write_results(job.output, cloze, spec, {}, contaminated=False)
        return {"left_out": reason}

    all_sets = read_cases(cloze)
    main_set_name = main_set(all_sets)
    skipped = _skipped_sets(spec, all_sets)
    sets = {name: cases for name, cases in all_sets.items() if name not in skipped}
    # The validation set is for model selection, so it gets a shuffled-context control only if there is no test set.
    sets_with_control = {name for name in sets if name != "validation" or name == main_set_name}

    scorer = _scorer(job, config)
    if spec.fitted_on:
        restore_learner(job.inputs["fit"], scorer.system)
    results = _score_sets(job, spec, scorer, sets, sets_with_control, main_set_name)
    details = dict(results[main_set_name].details) if main_set_name in sets else {}
    details["explained_sets"] = {name: scored.explained for name, scored in results.items()}
    files.write_bytes(f"{job.output}/{DETAILS_FILE}", json.dumps(details).encode())
    truncated = {name: scored.truncated for name, scored in results.items()}
    by_set = {
        name: SetResults(SetScores(*scored.scores), scored.truncated, _in_training_text(job, name))
        for name, scored in results.items()
    }
    write_results(job.output, cloze, spec, by_set, bool(scorer.system.contaminated))
    scorer.save_code(job.output)

    sizes = {name: len(cases) for name, cases in sets.items()}
    notes = [f"in {name}, {truncation_note(count, sizes[name])}" for name, count in truncated.items() if count]
    for message in notes:
        note(message)
    return {"cases": sizes, "skipped": skipped, "note": "; ".join(filter(None, [str(scorer.system.note), *notes]))}


def _score_sets(
    job: Job,
    spec: SystemSpec,
    scorer: Scorer,
    sets: dict[str, list[Case]],
    sets_with_control: set[str],
    main_set_name: str,
) -> dict[str, _ScoredSet]:
    """Scores each set, or reuses its results from an earlier evaluation. Saves the results for later evaluations."""
    paths = {
        name: _results_path(cases, name in sets_with_control, name == main_set_name) for name, cases in sets.items()
    }
    results = {}
    if EARLIER in job.inputs:
        for name in sets.keys() - {spec.fitted_on}:
            with suppress(FileNotFoundError):
                results[name] = _ScoredSet(*files.read_json(f"{job.inputs[EARLIER]}/{paths[name]}"))
    if results:
        note(f"keeping the scores of {', '.join(sorted(results))}")
    # A set with a control is listed twice, because it is scored twice.
    pending = [name for name in (*sets, *sets_with_control) if name not in results and name != spec.fitted_on]
    evaluator = Evaluator(scorer, job.work, [case for name in pending for case in sets[name]])
    for name, cases in sets.items():
        if name not in results:
            if name == spec.fitted_on:
                with_its_story, with_another_story = read_cross_validation(job.inputs["fit"])
                scores = SetScores(with_its_story, with_another_story if name in sets_with_control else [])
            else:
                scores = evaluator.score(cases, swap=name in sets_with_control)
            details = scorer.details(cases) if name == main_set_name else {}
            results[name] = _ScoredSet(
                scores, details, scorer.system.explanations(cases), scorer.count_truncated(cases)
            )
        if name != spec.fitted_on:
            files.write_bytes(f"{job.output}/{paths[name]}", json.dumps(results[name]).encode())
    return {name: results[name] for name in sets}


def _results_path(cases: list[Case], has_control: bool, is_main: bool) -> str:
    """Returns the relative path of a set's results.

    The path encodes all the arguments, so a file at that path in an earlier evaluation of this system can be reused.
    """
    stem = digest_of_cases(cases)
    if has_control:
        stem += "-swapped"
    if is_main:
        stem += "-main"
    return f"sets/{stem}.json"


def _is_overlap_input(input_name: str) -> bool:
    return input_name.startswith("overlap-")


def _in_training_text(job: Job, name: str) -> set[int]:
    """Returns the indices of the set's cases that the `overlap-*` stages found in the training text."""
    searches = [
        files.read_json(f"{url}/{OVERLAPS_FILE}") for stage, url in job.inputs.items() if _is_overlap_input(stage)
    ]
    return {overlap["case"] for by_set in searches for overlap in by_set[name]}


def _system_config(job: Job, system: dict[str, Any]) -> SystemConfig:
    inputs = {name: folder for name, folder in job.inputs.items() if name != EARLIER and not _is_overlap_input(name)}
    return SystemConfig(system=SystemSpec(**system), settings=job.settings, inputs=inputs, user_files=job.user_files)


def _scorer(job: Job, config: SystemConfig) -> Scorer:
    if "compute" in config.settings:
        from model.hardware import Hardware  # Imported late, because only some systems need torch.

        Hardware.set_up(config.section("compute", ComputeSettings))
    with recording(job):
        return Scorer(config)


def _labelled_cases(config: SystemConfig) -> tuple[list[Case], list[int]]:
    """Returns the system's training cases and answers. Both are empty if that set is missing or unlabelled."""
    cloze = config.inputs["cloze"]
    name = config.system.fitted_on
    answers = read_answers(cloze, name) if name in set_names(cloze) else None
    return (read_set(cloze, name), answers) if answers else ([], [])


def _skip_reason(config: SystemConfig) -> str:
    spec = config.system
    if spec.supervised and len({case.story_id for case in _labelled_cases(config)[0]}) < FOLDS:
        return f"It is fitted on the {spec.fitted_on} set, which needs at least {FOLDS} stories with answers."
    return ""


def _skipped_sets(spec: SystemSpec, sets: dict[str, list[Case]]) -> dict[str, str]:
    """Maps the name of each set that the system must skip to the reason for skipping it."""
    fitted = FittedCases.of(sets[spec.fitted_on] if spec.supervised else [])
    skipped = {}
    for name, cases in sets.items():
        if name not in (spec.sets or sets):
            skipped[name] = f"It is not among systems.{spec.name}.sets."
        elif spec.supervised and name != spec.fitted_on and (seen := sum(map(fitted.has_seen, cases))):
            skipped[name] = f"It was fitted on {spec.fitted_on}, which has {seen:,} of these stories."
            note(f"{name} is not scored. {skipped[name]}")
    return skipped
