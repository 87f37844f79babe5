"""The `overlap-*` stages, which find evaluation cases that also occur in the training text, so they can be counted."""

from dataclasses import replace

from common.tables import OVERLAPS_FILE, TEXTS
from flows.config.data_folder import NONE
from flows.config.experiment import Experiment
from flows.config.schema import sets_of
from flows.graph.stage import Graph, Stage, StageCode, StageId, StageKind, with_ancestors


def with_overlap_stages(experiment: Experiment, graph: Graph) -> Graph:
    """Adds a search stage for each stage that outputs training text, such as `overlap-pairs` for `pairs`.

    An `evaluate` stage depends on a search if its system was trained on that text and the text may contain cases.
    """
    extended: Graph = {}
    for stage in graph.values():
        if stage.role == "evaluate":
            ancestors = with_ancestors(graph, [stage.name], experiment.given)
            texts = [ancestor for ancestor in ancestors if ancestor.role in TEXTS]
            searches = [_search_stage(text).name for text in texts if _may_contain_cases(text, experiment)]
            stage = replace(stage, needs=(*stage.needs, *searches))
        extended[stage.name] = stage
        if stage.role in TEXTS:
            search = _search_stage(stage)
            extended[search.name] = search
    return extended


def _search_stage(text: Stage) -> Stage:
    return Stage(
        StageId("overlap", text.name),
        StageKind.PLAIN,
        StageCode("pipelines.overlap.stage.search_training_text", libraries=("pyarrow",)),
        outputs=(OVERLAPS_FILE,),
        needs=(text.name, "cloze"),
    )


def _may_contain_cases(text: Stage, experiment: Experiment) -> bool:
    """Returns whether the training text may contain cases.

    That is possible if a set has `hold_out` turned off. It is also possible if the text or the cases come from `--use`,
    because the sets that were held out of the text may then differ from the current ones.
    """
    sets = sets_of(experiment.settings).values()
    is_given = text.name in experiment.given or "cloze" in experiment.given
    return is_given or any(not case_set.hold_out and case_set.path != NONE for case_set in sets)
