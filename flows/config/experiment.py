"""An experiment holds everything that the graph of stages is built from."""

from collections.abc import Collection
from dataclasses import dataclass

from common.errors import InputError
from common.tables import SPLITS, TEXTS
from flows.config.load import built_in_settings, nearest
from flows.config.schema import Settings, field_key, rows_of
from flows.config.sources import NONE, Sources
from flows.config.systems import SystemDefinition, systems_in


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    systems: dict[str, SystemDefinition]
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
        corpora=[name for name in rows_of(settings, "corpora") if _is_enabled(name, settings, sources, given)],
        has_stories="stories" in given or sources.has("rocstories", "data.rocstories"),
        has_sets="cloze" in given or sources.has_sets(),
        has_data_folder=bool(sources.folder),
    )


def full_experiment(settings: Settings) -> Experiment:
    """Returns the experiment as if all its data were there. Stages have the same names whatever data there is."""
    corpora = list(rows_of(settings, "corpora"))
    return Experiment(settings, systems_in(settings), (), (), corpora, has_stories=True, has_sets=True)


def _is_enabled(corpus: str, settings: Settings, sources: Sources, given: Collection[str]) -> bool:
    """Returns whether a corpus is used. A built-in one may be absent, and a user's is turned off only by `none`."""
    key = field_key("corpora", corpus, "path")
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


def _check_sets_of_systems(systems: dict[str, SystemDefinition], sets: list[str]) -> None:
    for name, system in systems.items():
        fitted_on = [system.declared.fitted_on] if system.declared.supervised else []
        if unknown := [wanted for wanted in (*system.declared.sets, *fitted_on) if wanted not in sets]:
            raise InputError(
                f"systems.{name}: there is no set {unknown[0]!r}. Did you mean {nearest(unknown[0], sets)}?"
            )
