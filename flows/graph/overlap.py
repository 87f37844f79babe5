"""The `overlap-*` stages, which search the training text for cases so that an evaluation can count them."""

from dataclasses import replace

from common.tables import OVERLAPS_FILE, TEXTS
from flows.config.experiment import Experiment
from flows.config.schema import sets_of
from flows.config.sources import NONE
from flows.graph.stage import Graph, Stage, StageCode, StageId, StageKind, with_ancestors


def with_overlap_stages(experiment: Experiment, graph: Graph) -> Graph:
    """Adds a search stage for each training text.

    Each evaluation is made to depend on the search stages of the texts that were used to train its system.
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

    It may if a set has `hold_out` turned off. It also may if the text or the cases come from `--use`, because the
    text may then have been filtered against different sets.
    """
    sets = sets_of(experiment.settings).values()
    is_given = text.name in experiment.given or "cloze" in experiment.given
    return is_given or any(not case_set.hold_out and case_set.path != NONE for case_set in sets)
