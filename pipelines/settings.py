"""Declares the settings of the text-processing stages."""

from dataclasses import dataclass
from typing import Any

from common.settings import setting

NUMBERINGS = ("auto", "0/1", "1/2", "text")
_SPLITTER_MODELS = {"fast": (), "sentencizer": (), "senter": ("en_core_web_sm",)}


def splitter_models(splitter: str) -> tuple[str, ...]:
    """Returns the spaCy models that a splitter loads. A name that is not a built-in splitter is a spaCy model."""
    return _SPLITTER_MODELS.get(splitter, (splitter,))


@dataclass(frozen=True)
class CorpusSettings:
    path: str = setting(
        "",
        "Location of the corpus: a file, folder, glob or URL, or `none` to leave the corpus out. "
        "Defaults to the folder `NAME/` in `--data`.",
        operational=True,
    )
    source: str = setting("", "Where the corpus can be obtained. Shown in the report.", operational=True)
    kind: str = setting(
        "books", "Kind of corpus, which selects the file readers and cleaning rules.", choices=("books", "wikipedia")
    )
    weight: float = setting(
        1.0, "Sampling weight in pretraining. Multiplies the share that the corpus would get from its size.", minimum=0
    )
    rows: str = setting(
        "auto",
        "Whether each row of a table is a document or a sentence. `auto` detects this from the first rows.",
        choices=("auto", "documents", "sentences"),
    )
    column: str = setting("text", "Name of the column that contains the text, if the corpus is a table.")
    encoding: str = setting(
        "", "Text encoding of the files that are not UTF-8, such as `cp1250`. Detected automatically by default."
    )
    allow_truncated: bool = setting(
        False, "Accept a truncated dump, which has no closing tag, and read it up to its last complete page."
    )


@dataclass(frozen=True)
class FilterSettings:
    function: str = setting(
        "",
        "A function that takes a text and returns true to keep it, as `file.py:name`, or a built-in filter: `regex` or "
        "`english`. See [Filters](filters.md).",
    )
    level: str = setting(
        "auto",
        "Whether the function gets each sentence or each document. `auto` is `document` for `english`, and `sentence` "
        "for any other function.",
        choices=("auto", "sentence", "document"),
    )
    corpora: tuple[str, ...] = setting((), "The corpora to filter. By default, all of them.")
    options: dict[str, Any] = setting({}, "Keyword arguments for the function.")
    files: tuple[str, ...] = setting(
        (),
        "Files, folders or globs that the function reads, apart from files that an option names. Their content is "
        "part of the cache key, and they are copied to remote workers.",
        operational=True,
    )
    libraries: tuple[str, ...] = setting(
        (), "Python packages that the function needs. Their versions become part of the cache key."
    )
    enabled: bool = setting(True, "Apply the filter. A system can override this, to train on unfiltered text.")


@dataclass(frozen=True)
class SetSettings:
    path: str = setting("", "File that contains the set's cases, or `none` to leave the set out.", operational=True)
    source: str = setting("", "Where the set can be obtained. Shown in the report.", operational=True)
    answers_path: str = setting(
        "",
        "File with one answer per line. Defaults to `FILE-labels.lst` next to the set's file, if that exists.",
        operational=True,
    )
    hold_out: bool = setting(
        False, "Exclude the set's stories from the training text. Changing this setting rebuilds the training text."
    )
    answers: str = setting(
        "auto",
        "Format of the answers: an index counted from 0, an index counted from 1, or the text of the correct ending.",
        choices=NUMBERINGS,
    )
    story_columns: tuple[str, ...] = setting(
        (), "Columns that contain the story, in order. Detected automatically by default."
    )
    ending_columns: tuple[str, ...] = setting(
        (), "Columns that contain the endings, or one column that contains a list of endings."
    )
    answer_column: str = setting("", "Column that contains the answer.")
    id_column: str = setting("", "Column that contains the case id.")


@dataclass(frozen=True)
class SegmentSettings:
    splitter: str = setting(
        "fast", "Sentence splitter: `fast`, `sentencizer`, `senter`, or the name or folder of a spaCy model."
    )
    slice_megabytes: float = setting(
        16.0,
        "Megabytes of input in each Beam work item. Compressed input uses a quarter of this size.",
        minimum=0.001,
    )


@dataclass(frozen=True)
class PairsSettings:
    min_words: int = setting(
        4, "Minimum length of a target sentence, in words. Shorter sentences are still used as context.", minimum=1
    )
    max_words: int = setting(
        60, "Maximum length of a target sentence, in words. Longer sentences are still used as context.", minimum=1
    )
    max_context: int = setting(20, "Maximum number of sentences in a context.", minimum=1, maximum=20)
    heldout: float = setting(
        0.01, "Fraction of each corpus's text that is held out from training.", minimum=0, maximum=0.5
    )
    similarity: float = setting(
        0.6,
        "Deduplication threshold: the fraction of text that two documents must share to count as duplicates.",
        minimum=0.3,
        maximum=1,
    )
    seed: int = setting(
        0,
        "Random seed that chooses the held-out text, and where passages are cut into chains (runs of consecutive "
        "sentences).",
        minimum=0,
    )


@dataclass(frozen=True)
class StoriesSettings:
    heldout: float = setting(0.01, "Fraction of the stories that are held out from training.", minimum=0, maximum=0.5)
    seed: int = setting(0, "Random seed for choosing the held-out stories.", minimum=0)


@dataclass(frozen=True)
class ClozeSettings:
    answers: str = setting(
        "auto", "Format of the answers in the validation and test sets. See `sets.NAME.answers`.", choices=NUMBERINGS
    )


@dataclass(frozen=True)
class BeamSettings:
    runner: str = setting(
        "DirectRunner",
        "Apache Beam runner that executes the text-processing stages.",
        choices=("DirectRunner", "DataflowRunner", "DaskRunner"),
        operational=True,
    )
    workers: int = setting(
        0,
        "Number of local worker processes. 0 chooses the number from the input size, up to one per CPU core.",
        minimum=0,
        maximum=1024,
        operational=True,
    )
    options: tuple[str, ...] = setting((), "Additional Beam options, such as `--region=us-east1`.", operational=True)
