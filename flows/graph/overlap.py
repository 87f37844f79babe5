"""The `overlap-*` stages, which search the training text for cases so that an evaluation can count those."""

from dataclasses import replace

from common.tables import OVERLAPS_FILE, TEXTS
from flows.config.experiment import Experiment
from flows.config.schema import rows_of
from flows.config.sources import NONE
from flows.graph.stage import Graph, Stage, StageCode, StageId, StageKind, with_ancestors


def with_overlap_stages(experiment: Experiment, graph: Graph) -> Graph:
    """Adds a search for each training text, and makes each evaluation need the searches of its own."""
    extended: Graph = {}
    for stage in graph.values():
        if stage.role == "evaluate":
            texts = [
                earlier for earlier in with_ancestors(graph, [stage.name], experiment.given) if earlier.role in TEXTS
            ]
            searches = [_search(text).name for text in texts if _may_hold_cases(text, experiment)]
            stage = replace(stage, needs=(*stage.needs, *searches))
        extended[stage.name] = stage
        if stage.role in TEXTS:
            search = _search(stage)
            extended[search.name] = search
    return extended


def _search(text: Stage) -> Stage:
    return Stage(
        StageId("overlap", text.name),
        StageKind.PLAIN,
        StageCode("pipelines.overlap.stage.search_training_text", libraries=("pyarrow",)),
        outputs=(OVERLAPS_FILE,),
        needs=(text.name, "cloze"),
    )


def _may_hold_cases(text: Stage, experiment: Experiment) -> bool:
    """Held-out sets are removed from the text that a run builds. What `--use` gives may have been built with others."""
    sets = rows_of(experiment.settings, "sets").values()
    is_given = text.name in experiment.given or "cloze" in experiment.given
    return is_given or any(not row["hold_out"] and row["path"] != NONE for row in sets)
