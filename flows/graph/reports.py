"""The `report` and `study` stages: which systems each one shows, and which it has to leave out.

A system is a model or baseline. By default, `report` shows the main model and the quick baselines, and `study` shows
every system.
"""

from collections.abc import Container

from common.errors import InputError
from common.tables import TEXTS
from flows.config.experiment import Experiment
from flows.config.load import built_in_settings, nearest
from flows.config.schema import named_systems
from flows.config.systems import ENDING_ONLY, MAIN
from flows.graph.stage import Graph, Stage, StageCode, StageId, StageKind, with_ancestors
from model.pretrained.hub import PINNED, hub_models

# The systems of the default report.
DEFAULT_REPORT_SYSTEMS = (
    MAIN,
    "dual-encoder",
    "word-similarity",
    "first",
    "bow",
    "embedding",
    "uw-style",
    "uw-lm",
    "uw",
)
HOW_TO_INCLUDE = "name it in report.systems"

# By system, the reason why it is left out, or "" if it is shown.
Reasons = dict[str, str]


def report_stages(experiment: Experiment, graph: Graph) -> Graph:
    stages = {}
    for name, default_reasons in (("report", _default_report), ("study", _default_study)):
        named = named_systems(experiment.settings, name)
        if unknown := [system for system in named if system not in experiment.systems]:
            meant = nearest(unknown[0], experiment.systems)
            raise InputError(f"{name}.systems: there is no system {unknown[0]!r}. Did you mean {meant}?")
        # A system that is requested by name is never left out. If it cannot run, the plan raises an error.
        reasons = dict.fromkeys(named, "") if named else default_reasons(experiment, graph)
        stages[name] = _report(name, reasons, experiment, graph)
    return stages


def _default_study(experiment: Experiment, graph: Graph) -> Reasons:
    reasons = {}
    for system in experiment.systems:
        stages = _stages_to_build(system, experiment, graph)
        reasons[system] = _first_skip_reason(stages)
        # This check contacts the model hub, so it is made only when the run asks for `study`.
        if not reasons[system] and "study" in experiment.targets:
            reasons[system] = _unavailable_built_in_model(stages)
    return reasons


def _unavailable_built_in_model(stages: list[Stage]) -> str:
    """Returns a skip reason if a built-in model cannot be downloaded. A user's model raises an error instead."""
    models = [model for stage in stages for model in hub_models(stage.settings) if model.name in PINNED]
    return models[0].skip_reason() if models else ""


def _default_report(experiment: Experiment, graph: Graph) -> Reasons:
    main_stages = _stages_to_build(MAIN, experiment, graph)
    # With a data folder, the main model is never left out. If the model cannot be built, the plan raises an error.
    reasons = {MAIN: "" if experiment.has_data_folder else _first_skip_reason(main_stages)}
    main_texts = _texts_among(main_stages)
    for system in DEFAULT_REPORT_SYSTEMS[1:]:
        stages = _stages_to_build(system, experiment, graph)
        reasons[system] = _first_skip_reason(stages)
        if not reasons[system] and (extra_texts := _texts_among(stages) - main_texts):
            reasons[system] = (
                f"It needs {' and '.join(sorted(extra_texts))}, which this run does not build: {HOW_TO_INCLUDE}."
            )
    user_systems = [system for system in experiment.systems if _is_user_system(system)]
    return reasons | dict.fromkeys(user_systems, f"To run it, {HOW_TO_INCLUDE}.")


def _is_user_system(system: str) -> bool:
    return f"systems.{system}.about" not in built_in_settings()


def _stages_to_build(system: str, experiment: Experiment, graph: Graph) -> list[Stage]:
    stages = with_ancestors(graph, _evaluations(graph, [system]), experiment.given)
    return [stage for stage in stages if stage.name not in experiment.given]


def _first_skip_reason(stages: list[Stage]) -> str:
    return next((stage.skip_reason for stage in stages if stage.skip_reason), "")


def _texts_among(stages: list[Stage]) -> set[str]:
    return {stage.role for stage in stages} & set(TEXTS)


def _evaluations(graph: Graph, systems: Container[str]) -> list[str]:
    return [name for name, stage in graph.items() if stage.role == "evaluate" and stage.system.name in systems]


def _report(name: str, reasons: Reasons, experiment: Experiment, graph: Graph) -> Stage:
    shown = [system for system, reason in reasons.items() if not reason]
    rows = {}
    for system, reason in reasons.items():
        declared = experiment.systems[system].declared
        stages = [stage.name for stage in with_ancestors(graph, _evaluations(graph, [system])[:1], experiment.given)]
        description = {"about": declared.about, "published": declared.published, "differs": declared.differs}
        if _is_user_system(system):
            description["reference"] = declared.like or MAIN
        rows[f"systems.{system}"] = {"left_out": reason} if reason else description | {"stages": stages}
    evaluations = list(dict.fromkeys([*_evaluations(graph, shown), StageId.evaluation(ENDING_ONLY).name]))
    return Stage(
        StageId(name),
        StageKind.REPORT,
        StageCode("flows.report.stage.write_report", libraries=("jinja2", "matplotlib", "sacrebleu", "scipy")),
        outputs=("report.html", "metrics.json", "predictions.parquet", "verdicts.json"),
        settings=rows,
        needs=(*evaluations, "cloze"),
        has_whole_input_names=True,
    )
