"""All that the graph of stages follows from."""

from collections.abc import Collection
from dataclasses import dataclass

from common.errors import InputError
from common.tables import SPLITS, TEXTS
from flows.configuration.sections import Settings, canonical, rows_of
from flows.configuration.settings import built_in_settings, nearest
from flows.configuration.sources import NONE, Sources
from flows.configuration.systems import System, systems_in


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    systems: dict[str, System]
    # The stages that are asked for.
    targets: Collection[str]
    # The stages whose outputs `--use` gives.
    given: Collection[str]
    # The corpora that take part.
    corpora: list[str]
    has_stories: bool
    has_sets: bool
    # Without one, a run has only the files that settings name, and goes as far as those allow.
    has_data_folder: bool = True


def experiment_from(
    settings: Settings, sources: Sources, given: Collection[str], targets: Collection[str]
) -> Experiment:
    systems = systems_in(settings)
    _check_corpora(settings)
    _check_sets(settings)
    if "cloze" not in given:  # A given one may hold sets that no setting names.
        _check_sets_of_systems(systems, list(rows_of(settings, "sets")))
    return Experiment(
        settings=settings,
        systems=systems,
        targets=targets,
        given=given,
        corpora=[name for name in rows_of(settings, "corpora") if _takes_part(name, settings, sources, given)],
        has_stories="stories" in given or sources.has("rocstories", "data.rocstories"),
        has_sets="cloze" in given or sources.has_sets(),
        has_data_folder=bool(sources.folder),
    )


def _takes_part(corpus: str, settings: Settings, sources: Sources, given: Collection[str]) -> bool:
    """A built-in corpus may simply be absent. One that the user declares is left out only by `none`."""
    key = canonical(f"corpora.{corpus}.path")
    if f"segment-{corpus}" in given:
        return True
    if corpus in rows_of(built_in_settings(), "corpora"):
        return sources.has(corpus, key)
    return settings.get(key) != NONE


def _check_corpora(settings: Settings) -> None:
    for name, row in rows_of(settings, "corpora").items():
        if name in ("stories", "rocstories", "cloze"):
            raise InputError(f"corpora.{name}: that name is taken by the stories or the cases. Choose another.")
        if row["kind"] == "wikipedia" and row["rows"] == "sentences":
            raise InputError(
                f"corpora.{name}.rows: the rows of the kind wikipedia are articles. Set its kind to books."
            )


def _check_sets(settings: Settings) -> None:
    for name, row in rows_of(settings, "sets").items():
        if name in TEXTS:
            raise InputError(f"sets.{name}: that name is taken by the training text. Choose another.")
        if not row["path"] and name not in SPLITS:
            raise InputError(f"The set {name} has no file. Set sets.{name}.path, or check its name.")


def _check_sets_of_systems(systems: dict[str, System], sets: list[str]) -> None:
    for name, system in systems.items():
        fitted_on = [system.declared.fitted_on] if system.declared.supervised else []
        if unknown := [wanted for wanted in (*system.declared.sets, *fitted_on) if wanted not in sets]:
            raise InputError(
                f"systems.{name}: there is no set {unknown[0]!r}. Did you mean {nearest(unknown[0], sets)}?"
            )
