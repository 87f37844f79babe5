"""Checks the names of a run's filters, and warns about training text that the filters will not be applied to."""

from collections.abc import Collection, Iterable, Iterator

from common.errors import InputError
from common.job import Config
from flows.graph.stage import Stage
from flows.report.glossary import describe_drop_reason
from pipelines.settings import FilterSettings


def filters_in(stage: Stage) -> dict[str, FilterSettings]:
    return Config(settings=stage.settings).rows("filters", FilterSettings)


def check_filter_names(names: Iterable[str]) -> None:
    """Rejects a filter named after a built-in reason for dropping text, because their counts would be merged."""
    for name in names:
        if describe_drop_reason(name):
            raise InputError(f"filters.{name}: that name is taken by a built-in drop reason. Choose another.")


def filter_notices(stages: list[Stage], pending: Collection[str], given: Collection[str]) -> Iterator[str]:
    """Yields a notice for training text that the user may expect to be filtered, but that is not.

    `pending` names the stages to build, and `given` names those whose output `--use` supplies.
    """
    for stage in stages:
        if stage.name in given and filters_in(stage):
            yield f"the filters are not applied to {stage.name}, because --use supplies its output"
    to_apply = [text_filter for stage in stages if stage.name in pending for text_filter in filters_in(stage).values()]
    if any(stage.role == "stories" for stage in stages) and any(not text_filter.corpora for text_filter in to_apply):
        yield "filters apply to the corpora only, so the stories for fine-tuning are not filtered"
