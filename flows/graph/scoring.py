"""Declares the `evaluate` stage of a system (a model or baseline), and a `fit` stage if the system has `fitted_on`."""

from collections import defaultdict
from dataclasses import replace

from common import files
from common.user_code import is_user_class
from flows.config.schema import by_section, model_of
from flows.config.systems import SystemDefinition
from flows.graph.models import NETWORK_LIBRARIES, network_class
from flows.graph.stage import USER_CODE, Graph, Stage, StageCode, StageId, StageKind, install_hint, missing_libraries
from model.evaluation.registry import MODEL_INPUTS, SCORERS, SystemSpec

NO_SETS = "There are no cases. Put a validation and a test set in cloze/ of --data, or set sets.NAME.path."
# Each section of settings that names a pretrained model, and the library that runs that model.
MODEL_SECTIONS = {"tagger": "spacy", "lm": "transformers", "nli": "transformers", "encoder": "transformers"}
MODEL_CHECKS = {
    "lm": "model.pretrained.loading.check",
    "nli": "model.pretrained.nli.check",
    "encoder": "model.pretrained.encoder.check",
}


def scoring_stages(system: SystemDefinition, seed: int, has_sets: bool) -> list[Stage]:
    declared = system.declared
    code = _code(system)
    spec = SystemSpec(system.name, declared.scorer, declared.supervised, seed, declared.fitted_on, declared.options)
    skip_reason = install_hint(code.libraries) or _tagger_hint(system)
    evaluate = Stage(
        StageId("evaluate"),
        StageKind.SCORING,
        code,
        outputs=("predictions.parquet", "metrics.json", "details.json"),
        optional_outputs=("sets/*.json", *USER_CODE, "work/scores/*"),
        settings=by_section(system.settings, declared.reads),
        arguments={"system": replace(spec, sets=list(declared.sets)).to_json()},
        needs=(*declared.needs, "cloze"),
        skip_reason=skip_reason or ("" if has_sets else NO_SETS),
    )
    if not declared.fitted_on:
        return [evaluate]

    fit = replace(
        evaluate,
        id=StageId("fit"),
        code=replace(code, function="model.evaluation.stages.fit"),
        outputs=("learned.json", "learned.safetensors", "system.json"),
        optional_outputs=("cross-validation.json", "fitted-cases.json", "inputs/*/*", *USER_CODE, "work/scores/*"),
        arguments={"system": spec.to_json()},
        needs=tuple(dict.fromkeys([*declared.needs, "cloze" if declared.supervised else declared.fitted_on])),
        # Only the set that the system is fitted on is in the cache key, so a change to another set does not refit it.
        only_file={"cloze": f"{declared.fitted_on}.parquet"} if declared.supervised else {},
        skip_reason=skip_reason,
    )
    return [fit, replace(evaluate, needs=("fit", *evaluate.needs))]


def ensemble_stage(system: SystemDefinition, networks: dict[str, Stage], seed: int, has_sets: bool) -> Stage:
    """Returns an ensemble's `evaluate` stage, given the `finetune` stage of each member."""
    weights: dict[str, float] = defaultdict(float)
    for member, weight in system.members.items():
        weights[networks[member].name] += weight  # Members with the same settings share one stage.
    declared = replace(system.declared, needs=tuple(weights), options={"weights": dict(weights)})
    (evaluate,) = scoring_stages(replace(system, declared=declared), seed, has_sets)
    codes = [evaluate.code, *(network.code for network in networks.values())]
    code = StageCode(
        evaluate.code.function,
        classes=tuple(dict.fromkeys(name for code in codes for name in code.classes)),
        files=tuple(dict.fromkeys(path for code in codes for path in code.files)),
        libraries=tuple(dict.fromkeys(library for code in codes for library in code.libraries)),
    )
    return replace(evaluate, code=code, has_whole_input_names=True)


def model_stages_of(evaluation: Stage, graph: Graph) -> list[str]:
    """Returns the stages whose artifacts a system needs for scoring. For a fitted system, omits the training text."""
    upstream = [name for name in evaluation.needs if graph[name].role not in ("cloze", "overlap")]
    if evaluation.system.fitted_on:
        return [name for name in upstream if graph[name].role in ("fit", *MODEL_INPUTS)]
    return upstream


def _code(system: SystemDefinition) -> StageCode:
    declared = system.declared
    classes = [SCORERS.get(declared.scorer, declared.scorer)]
    libraries = ["numpy", "pyarrow", *declared.libraries]
    reads_a_network = not declared.members and not {"pretrain", "finetune"}.isdisjoint(declared.needs)
    if reads_a_network:
        classes.append(network_class(system.settings))
    if reads_a_network or is_user_class(declared.scorer):
        libraries += NETWORK_LIBRARIES
    model_sections = [section for section in MODEL_SECTIONS if section in declared.reads]
    libraries += [MODEL_SECTIONS[section] for section in model_sections]
    if is_user_class(declared.scorer) or declared.options:
        check = "model.evaluation.scorers.check"
    else:
        check = next(filter(None, map(MODEL_CHECKS.get, model_sections)), "")
    return StageCode(
        "model.evaluation.stages.evaluate",
        check=check,
        classes=tuple(classes),
        files=declared.files if any(map(is_user_class, classes)) else (),
        libraries=tuple(dict.fromkeys(libraries)),
        models=tuple(model_of(system.settings, section) for section in model_sections),
    )


def _tagger_hint(system: SystemDefinition) -> str:
    model = model_of(system.settings, "tagger")
    if "tagger" in system.declared.reads and missing_libraries([model]) and not files.exists(f"{model}/meta.json"):
        return f"It needs the spaCy model {model}: run `python -m spacy download {model}`, or set tagger.model."
    return ""
