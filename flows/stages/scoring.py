"""A system's stages: `fit`, if it is fitted on anything, and `evaluate`."""

from dataclasses import replace
from typing import Any

from common.user_code import is_users
from flows.configuration.sections import by_section
from flows.configuration.systems import System
from flows.stages.models import NETWORK, network_class
from flows.stages.obstacles import lacking_library, lacking_tagger
from flows.stages.stage import Code, Stage, Work

NO_SETS = "There are no cases. Put a validation and a test set in cloze/ of --data, or set sets.NAME.path."
# The sections of settings that name a model, and the library that runs it.
MODEL_SECTIONS = {"tagger": "spacy", "lm": "transformers", "nli": "transformers"}
MODEL_CHECKS = {"lm": "model.pretrained.loading.check", "nli": "model.pretrained.inference.check"}


def scoring_stages(system: System, seed: int, has_sets: bool) -> list[Stage]:
    declared, code, told = system.declared, _code(system), _told(system, seed)
    obstacle = _obstacle(system, code)
    evaluate = Stage(
        "evaluate",
        Work.SCORING,
        code,
        makes="predictions.parquet",
        settings={**by_section(system.settings, declared.reads), "system": told},
        needs=(*declared.needs, "cloze"),
        obstacle=obstacle or ("" if has_sets else NO_SETS),
    )
    if not declared.fitted_on:
        return [evaluate]
    # It needs only the one set, so that no other can refit it.
    fitted_on = f"cloze/{declared.fitted_on}.parquet" if declared.supervised else declared.fitted_on
    fit = replace(
        evaluate,
        role="fit",
        code=replace(code, function="model.evaluation.stages.fit"),
        makes="*.json",
        settings=evaluate.settings | {"system": {name: value for name, value in told.items() if name != "sets"}},
        needs=tuple(dict.fromkeys([*declared.needs, fitted_on])),
        obstacle=obstacle,
    )
    return [fit, replace(evaluate, needs=("fit", *evaluate.needs))]


def _told(system: System, seed: int) -> dict[str, Any]:
    """What its jobs know of its declaration."""
    declared = system.declared
    optional = {"fitted_on": declared.fitted_on, "options": declared.options, "sets": list(declared.sets)}
    always = {"name": system.name, "scorer": declared.scorer, "supervised": declared.supervised, "seed": seed}
    return always | {name: value for name, value in optional.items() if value}


def _code(system: System) -> Code:
    declared = system.declared
    classes, libraries = [declared.scorer], ["numpy", "pyarrow", *declared.libraries]
    reads_a_network = not {"pretrain", "finetune"}.isdisjoint(declared.needs)
    if reads_a_network:
        classes.append(network_class(system.settings))
    if reads_a_network or is_users(declared.scorer):
        libraries += NETWORK
    with_models = [section for section in MODEL_SECTIONS if section in declared.reads]
    libraries += [MODEL_SECTIONS[section] for section in with_models]
    if is_users(declared.scorer) or declared.options:
        check = "model.evaluation.scorers.check"
    else:
        check = next(filter(None, map(MODEL_CHECKS.get, with_models)), "")
    return Code(
        "model.evaluation.stages.evaluate",
        check=check,
        classes=tuple(classes),
        libraries=tuple(dict.fromkeys(libraries)),
        models=tuple(system.settings[f"{section}.model"] for section in with_models),
    )


def _obstacle(system: System, code: Code) -> str:
    if lacking := lacking_library(code.libraries):
        return lacking
    return lacking_tagger(system.settings["tagger.model"]) if "tagger" in system.declared.reads else ""
