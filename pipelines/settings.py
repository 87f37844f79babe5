"""The settings of the text half."""

from dataclasses import dataclass

from common.settings import setting

NUMBERINGS = ("auto", "0/1", "1/2", "text")
_SPLITTER_MODELS = {"fast": (), "sentencizer": (), "senter": ("en_core_web_sm",)}


def splitter_models(splitter: str) -> tuple[str, ...]:
    """Returns the spaCy models that a splitter loads. One that has no name of its own is itself a model."""
    return _SPLITTER_MODELS.get(splitter, (splitter,))


@dataclass(frozen=True)
class CorpusSettings:
    path: str = setting("", "A file, folder, glob or URL, or `none`; by default `NAME/` in `--data`.", operational=True)
    source: str = setting("", "Where a report's reader can get it.", operational=True)
    kind: str = setting("books", "Which readers and cleaning it gets.", choices=("books", "wikipedia"))
    weight: float = setting(1.0, "Multiplies its natural share of pretraining.", minimum=0)
    rows: str = setting("auto", "What a table's rows are.", choices=("auto", "documents", "sentences"))
    column: str = setting("text", "The column of a table that holds the prose.")
    encoding: str = setting("", "The encoding of its files that are not UTF-8, such as `cp1250`; by default detected.")
    allow_truncated: bool = setting(False, "Read a dump that has no closing tag, up to its last whole page.")


@dataclass(frozen=True)
class SetSettings:
    path: str = setting("", "Its file, or `none`.", operational=True)
    source: str = setting("", "Where a report's reader can get it.", operational=True)
    answers_path: str = setting(
        "", "A file with an answer on each line; by default any `FILE-labels.lst`.", operational=True
    )
    hold_out: bool = setting(False, "Keep its stories out of the training text, which is then made again.")
    answers: str = setting("auto", "Whether its answers count from 0 or from 1, or are text.", choices=NUMBERINGS)
    story_columns: tuple[str, ...] = setting((), "The columns of its story, in order, if they are not detected.")
    ending_columns: tuple[str, ...] = setting((), "The columns of its endings, or the one with a list of them.")
    answer_column: str = setting("", "The column of its answer.")
    id_column: str = setting("", "The column of its id.")


@dataclass(frozen=True)
class SegmentSettings:
    splitter: str = setting("fast", "`fast`, `sentencizer`, `senter`, or a spaCy model's name or folder.")
    slice_megabytes: float = setting(16.0, "Input in one work item; a quarter of it if compressed.", minimum=0.001)


@dataclass(frozen=True)
class PairsSettings:
    min_words: int = setting(4, "Shorter sentences are no targets, but still serve as context.", minimum=1)
    max_words: int = setting(60, "Longer sentences are no targets, but still serve as context.", minimum=1)
    max_context: int = setting(20, "The most sentences in a context.", minimum=1, maximum=20)
    heldout: float = setting(0.01, "Share of each source's text held out.", minimum=0, maximum=0.5)
    similarity: float = setting(0.6, "Share of common text at which documents are duplicates.", minimum=0.3, maximum=1)
    seed: int = setting(0, "Seed of the chains' offsets and of the held-out choice.", minimum=0)


@dataclass(frozen=True)
class StoriesSettings:
    heldout: float = setting(0.01, "Share of the stories held out.", minimum=0, maximum=0.5)
    seed: int = setting(0, "Seed of the held-out choice.", minimum=0)


@dataclass(frozen=True)
class ClozeSettings:
    answers: str = setting("auto", "The same as `sets.NAME.answers`, for validation and test.", choices=NUMBERINGS)


@dataclass(frozen=True)
class BeamSettings:
    runner: str = setting(
        "DirectRunner",
        "The Beam runner.",
        choices=("DirectRunner", "DataflowRunner", "DaskRunner"),
        operational=True,
    )
    workers: int = setting(
        0,
        "Local worker processes; 0 for up to one on each core, by the size of the input.",
        minimum=0,
        maximum=1024,
        operational=True,
    )
    options: tuple[str, ...] = setting((), "Further Beam options, such as `--region=us-east1`.", operational=True)
