"""The checks and notices about a run's filters that need more than the settings."""

from collections.abc import Collection, Iterable, Iterator

from common.errors import InputError
from common.job import Config
from flows.graph.stage import Stage
from flows.report.glossary import describe_drop_reason
from pipelines.settings import FilterSettings


def filters_in(stage: Stage) -> dict[str, FilterSettings]:
    return Config(settings=stage.settings).rows("filters", FilterSettings)


def check_filter_names(names: Iterable[str]) -> None:
    """Rejects a filter whose drops would be counted together with those of a built-in drop reason."""
    for name in names:
        if describe_drop_reason(name):
            raise InputError(f"filters.{name}: that name is taken by a built-in drop reason. Choose another.")


def filter_notices(stages: list[Stage], pending: Collection[str], given: Collection[str]) -> Iterator[str]:
    """Yields a notice for training text that the user may expect to be filtered, but that is not."""
    for stage in stages:
        if stage.name in given and filters_in(stage):
            yield f"the filters are not applied to {stage.name}, because --use supplies its output"
    to_apply = [declared for stage in stages if stage.name in pending for declared in filters_in(stage).values()]
    if any(stage.role == "stories" for stage in stages) and any(not declared.corpora for declared in to_apply):
        yield "filters apply to the corpora only, so the stories for fine-tuning are not filtered"
