"""The `report` and `study` stages: which systems each shows, and which it has to leave out."""

from collections.abc import Container

from common.errors import InputError
from common.tables import TEXTS
from flows.configuration.experiment import Experiment
from flows.configuration.settings import built_in_settings, nearest
from flows.configuration.systems import ENDING_ONLY, MAIN
from flows.stages.stage import Code, Graph, Stage, Work, closure
from model.pretrained.hub import PINNED, hub_models

CHEAP = (MAIN, "word-similarity", "first", "bow", "embedding", "uw-style", "uw-lm", "uw")
NAME_IT = "name it in report.systems"

# By system, why it is left out. One that is shown has no reason.
Reasons = dict[str, str]


def report_stages(experiment: Experiment, graph: Graph) -> Graph:
    stages = {}
    for name, by_default in (("report", _default_report), ("study", _default_study)):
        named = experiment.settings[f"{name}.systems"]
        if unknown := [system for system in named if system not in experiment.systems]:
            meant = nearest(unknown[0], experiment.systems)
            raise InputError(f"{name}.systems: there is no system {unknown[0]!r}. Did you mean {meant}?")
        # A system that is asked for by name is never left out: the plan refuses it.
        reasons = dict.fromkeys(named, "") if named else by_default(experiment, graph)
        stages[name] = _report(name, reasons, experiment, graph)
    return stages


def _default_study(experiment: Experiment, graph: Graph) -> Reasons:
    reasons = {}
    for system in experiment.systems:
        stages = _to_build(system, experiment, graph)
        reasons[system] = _first_obstacle(stages)
        if not reasons[system] and "study" in experiment.targets:  # No other run should ask the network.
            reasons[system] = _built_in_model_out_of_reach(stages)
    return reasons


def _built_in_model_out_of_reach(stages: list[Stage]) -> str:
    """A model that the user has chosen is not passed over: the plan refuses it."""
    models = [model for stage in stages for model in hub_models(stage.settings) if model.name in PINNED]
    return models[0].why_out_of_reach() if models else ""


def _default_report(experiment: Experiment, graph: Graph) -> Reasons:
    main_stages = _to_build(MAIN, experiment, graph)
    # A folder of data that cannot give the main model is a mistake, which the plan refuses.
    reasons = {MAIN: "" if experiment.has_data_folder else _first_obstacle(main_stages)}
    main_texts = _texts_among(main_stages)
    for system in CHEAP[1:]:
        stages = _to_build(system, experiment, graph)
        reasons[system] = _first_obstacle(stages)
        if not reasons[system] and (further := _texts_among(stages) - main_texts):
            reasons[system] = f"It needs {' and '.join(sorted(further))}, which this run spares: {NAME_IT}."
    users_systems = [system for system in experiment.systems if f"systems.{system}.about" not in built_in_settings()]
    return reasons | dict.fromkeys(users_systems, f"To run it, {NAME_IT}.")


def _to_build(system: str, experiment: Experiment, graph: Graph) -> list[Stage]:
    stages = closure(graph, _evaluations(graph, [system]), experiment.given)
    return [stage for stage in stages if stage.name not in experiment.given]


def _first_obstacle(stages: list[Stage]) -> str:
    return next((stage.obstacle for stage in stages if stage.obstacle), "")


def _texts_among(stages: list[Stage]) -> set[str]:
    return {stage.role for stage in stages} & set(TEXTS)


def _evaluations(graph: Graph, systems: Container[str]) -> list[str]:
    return [
        name
        for name, stage in graph.items()
        if stage.role == "evaluate" and stage.settings["system"]["name"] in systems
    ]


def _report(name: str, reasons: Reasons, experiment: Experiment, graph: Graph) -> Stage:
    shown = {system: experiment.systems[system].declared for system, reason in reasons.items() if not reason}
    return Stage(
        name,
        Work.REPORT,
        Code("flows.report.stage.write_report", libraries=("jinja2", "matplotlib", "sacrebleu", "scipy")),
        makes="report.html",
        settings={
            "about": {system: declared.about for system, declared in shown.items()},
            "published": {system: declared.published for system, declared in shown.items() if declared.published},
            "left_out": {system: reason for system, reason in reasons.items() if reason},
        },
        needs=tuple(dict.fromkeys([*_evaluations(graph, shown), f"evaluate-{ENDING_ONLY}", "cloze"])),
    )
