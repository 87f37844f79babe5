"""An experiment holds everything that the graph of stages is built from."""

from collections.abc import Collection
from dataclasses import dataclass

from common.errors import InputError
from common.tables import SPLITS, TEXTS
from flows.config.data_folder import NONE
from flows.config.load import built_in_settings, nearest
from flows.config.schema import Settings, corpora_of, field_key, sets_of
from flows.config.sources import Sources
from flows.config.systems import SystemDefinition, systems_in


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    systems: dict[str, SystemDefinition]
    # The stages that the user requested.
    targets: Collection[str]
    # The stages that are not built, because `--use` supplies their outputs.
    given: Collection[str]
    # The corpora that the run uses.
    corpora: list[str]
    has_stories: bool
    # Whether there is any set of evaluation cases, such as the validation set.
    has_sets: bool
    # Without a data folder, a run has only the files that its settings name, and skips stages that need other data.
    has_data_folder: bool = True


def experiment_from(
    settings: Settings, sources: Sources, given: Collection[str], targets: Collection[str]
) -> Experiment:
    """Validates the `corpora.*`, `sets.*` and `systems.*` settings, and determines which data is available."""
    systems = systems_in(settings)
    _check_corpora(settings)
    _check_sets(settings)
    if "cloze" not in given:  # A `cloze` artifact from `--use` may contain sets that no setting names.
        _check_sets_of_systems(systems, list(sets_of(settings)))
    return Experiment(
        settings=settings,
        systems=systems,
        targets=targets,
        given=given,
        corpora=[name for name in corpora_of(settings) if _is_enabled(name, settings, sources, given)],
        has_stories="stories" in given or sources.has("rocstories", "data.rocstories"),
        has_sets="cloze" in given or sources.has_sets(),
        has_data_folder=bool(sources.folder),
    )


def full_experiment(settings: Settings) -> Experiment:
    """Returns the experiment as if all its data were available, for looking up stages without searching for files.

    The stages have the same names as in a run that lacks some of the data.
    """
    corpora = list(corpora_of(settings))
    return Experiment(settings, systems_in(settings), (), (), corpora, has_stories=True, has_sets=True)


def _is_enabled(corpus: str, settings: Settings, sources: Sources, given: Collection[str]) -> bool:
    """Returns whether a corpus is used.

    A built-in corpus is used if its files are present. A user's corpus is used unless its path is `none`.
    """
    if f"segment-{corpus}" in given:
        return True
    if corpus in corpora_of(built_in_settings()):
        return sources.has(corpus, field_key("corpora", corpus, "path"))
    return corpora_of(settings)[corpus].path != NONE


def _check_corpora(settings: Settings) -> None:
    for name, corpus in corpora_of(settings).items():
        if name in ("stories", "rocstories", "cloze"):
            raise InputError(f"corpora.{name}: that name is taken by the stories or the cases. Choose another.")
        if corpus.kind == "wikipedia" and corpus.rows == "sentences":
            raise InputError(
                f"corpora.{name}.rows: in a corpus of the kind wikipedia, each row is an article. "
                f"For rows that are sentences, set corpora.{name}.kind to books."
            )


def _check_sets(settings: Settings) -> None:
    for name, case_set in sets_of(settings).items():
        if name in TEXTS:
            raise InputError(f"sets.{name}: that name is taken by the training text. Choose another.")
        if not case_set.path and name not in SPLITS:
            raise InputError(f"The set {name} has no file. Set sets.{name}.path, or check its name.")


def _check_sets_of_systems(systems: dict[str, SystemDefinition], sets: list[str]) -> None:
    for name, system in systems.items():
        fitted_on = [system.declared.fitted_on] if system.declared.supervised else []
        if unknown := [wanted for wanted in (*system.declared.sets, *fitted_on) if wanted not in sets]:
            raise InputError(
                f"systems.{name}: there is no set {unknown[0]!r}. Did you mean {nearest(unknown[0], sets)}?"
            )
