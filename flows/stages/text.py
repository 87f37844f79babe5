"""The stages from raw files to pairs and cases: one for each corpus, and one for all the sets."""

from dataclasses import replace

from flows.configuration.experiment import Experiment
from flows.configuration.sections import Settings, by_section, canonical, row_sections, rows_of
from flows.configuration.sources import NONE
from flows.stages.obstacles import absent
from flows.stages.stage import Code, Stage, Work

FINGERPRINTS = "cloze/fingerprints.txt"
READING = ("pyarrow", "charset-normalizer", "ftfy", "pyspellchecker", "spacy")
# For each kind of corpus, the module with its `segment` and its `check`, and their libraries.
KINDS = {
    "wikipedia": ("pipelines.wikipedia.stage", ("pyarrow", "spacy", "lxml")),
    "books": ("pipelines.books.stage", (*READING, "lxml")),
}
SET_FIELDS = ("hold_out", "answers", "story_columns", "ending_columns", "answer_column")
# The spaCy models of the splitters that have a name. Any other splitter is itself a model.
SPLITTER_MODELS = {"fast": (), "sentencizer": (), "senter": ("en_core_web_sm",)}


def text_stages(experiment: Experiment) -> list[Stage]:
    settings = experiment.settings
    segments = [_segment(corpus, settings) for corpus in rows_of(settings, "corpora")]
    stages = [*segments, _cloze(settings), _stories(experiment), _pairs(experiment)]
    return [replace(stage, obstacle=stage.obstacle or _lacking_libraries(stage)) for stage in stages]


def _segment(corpus: str, settings: Settings) -> Stage:
    section, splitter = f"corpora.{corpus}", settings["segment.splitter"]
    row = row_sections(settings, "corpora", "kind", "rows", "column")[section]
    module, libraries = KINDS[row["kind"]]
    path_key = canonical(f"{section}.path")
    return Stage(
        f"segment-{corpus}",
        Work.BEAM,
        Code(
            f"{module}.segment",
            check=f"{module}.check",
            libraries=libraries,
            models=SPLITTER_MODELS.get(splitter, (splitter,)),
        ),
        makes=f"{corpus}-*.parquet",
        settings={**by_section(settings, ["segment", "beam"]), section: row},
        files={corpus: path_key},
        obstacle=_if_turned_off(path_key, settings),
    )


def _cloze(settings: Settings) -> Stage:
    return Stage(
        "cloze",
        Work.PLAIN,
        Code("pipelines.stories.cloze.prepare_cloze", check="pipelines.stories.cloze.check", libraries=READING),
        makes="fingerprints.txt",
        settings=by_section(settings, ["cloze"]) | row_sections(settings, "sets", *SET_FIELDS),
        files={name: canonical(f"sets.{name}.path") for name in rows_of(settings, "sets")},
    )


def _stories(experiment: Experiment) -> Stage:
    settings, is_absent = experiment.settings, not (experiment.has_stories or experiment.has_data_folder)
    no_stories = "There are no stories to train on. Give --data with a rocstories/ folder, or set data.rocstories."
    return Stage(
        "stories",
        Work.PLAIN,
        Code(
            "pipelines.stories.stage.prepare_stories",
            check="pipelines.stories.stage.check",
            libraries=(*READING, "numpy"),
        ),
        makes="train/stories-*.parquet",
        settings=by_section(settings, ["stories"]),
        needs=(FINGERPRINTS,),
        files={"rocstories": "data.rocstories"},
        obstacle=_if_turned_off("data.rocstories", settings) or (no_stories if is_absent else ""),
    )


def _pairs(experiment: Experiment) -> Stage:
    no_corpus = (
        "There is no corpus: --data gives no wikipedia/ or books/ folder. Check --data, set corpora.NAME.path, "
        "or start from a pretrained model with --use pretrain=URL."
    )
    return Stage(
        "pairs",
        Work.BEAM,
        Code("pipelines.pairs.stage.make_pairs", libraries=("pyarrow", "numpy")),
        makes="train/*-*-*.parquet",
        settings=by_section(experiment.settings, ["pairs", "beam"]),
        needs=(*(f"segment-{corpus}" for corpus in experiment.corpora), FINGERPRINTS),
        obstacle="" if experiment.corpora else no_corpus,
    )


def _if_turned_off(path_key: str, settings: Settings) -> str:
    return f"It has no files, since {path_key} is {NONE}. Set that to some." if settings.get(path_key) == NONE else ""


def _lacking_libraries(stage: Stage) -> str:
    """A machine that only trains need not have the text half's libraries."""
    libraries = [*stage.code.libraries, "apache-beam"] if stage.work is Work.BEAM else stage.code.libraries
    if missing := absent(libraries):
        return (
            f"It needs {' and '.join(missing)}. Install storycloze whole, or build pairs, stories and cloze elsewhere "
            "and give each with --use."
        )
    return ""
