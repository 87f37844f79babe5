"""The stages that turn raw files into training pairs and cases.

A pair is one training example: a target sentence with the sentences before it. Each corpus has its own `segment`
stage, and the single `cloze` stage reads every set of cases.
"""

from dataclasses import replace

from common.extras import requirements
from common.job import DOCUMENTS, DROPPED, FILE_NAMES, PROVENANCE_FILES
from common.tables import SIZES_FILE
from flows.config.data_folder import NONE
from flows.config.experiment import Experiment
from flows.config.filters import data_patterns, filter_libraries, filter_sections, filters_of, user_functions
from flows.config.schema import Settings, by_section, corpora_of, field_key, row_sections, section_of, sets_of
from flows.graph.stage import Stage, StageCode, StageId, StageKind, missing_libraries
from pipelines.settings import CorpusSettings, SegmentSettings, splitter_models

# `cloze` writes this file. Later stages use it to recognise evaluation cases and drop them from the training text.
FINGERPRINTS = "fingerprints.txt"
SHARD_SUFFIX = "-[0-9][0-9][0-9][0-9][0-9]*.parquet"
TEXT_LIBRARIES = requirements("text")
# For each kind of corpus, the module that defines the functions `segment` and `check`.
CORPUS_MODULES = {"wikipedia": "pipelines.wikipedia.stage", "books": "pipelines.books.stage"}
# The fields of a corpus and of a set that are passed to their stages.
CORPUS_FIELDS = ("kind", "rows", "column", "encoding", "allow_truncated")
SET_FIELDS = ("hold_out", "answers", "story_columns", "ending_columns", "answer_column", "id_column")


def text_stages(experiment: Experiment) -> list[Stage]:
    settings = experiment.settings
    segments = [_segment(name, corpus, settings) for name, corpus in corpora_of(settings).items()]
    stages = [*segments, _cloze(settings), _stories(experiment), _pairs(experiment), _sentences(experiment)]
    return [replace(stage, skip_reason=stage.skip_reason or _install_hint(stage)) for stage in stages]


def _segment(corpus: str, declared: CorpusSettings, settings: Settings) -> Stage:
    splitter = section_of(settings, "segment", SegmentSettings).splitter
    module = CORPUS_MODULES[declared.kind]
    row = {field: getattr(declared, field) for field in CORPUS_FIELDS}
    path_key = field_key("corpora", corpus, "path")
    return Stage(
        StageId("segment", corpus),
        StageKind.BEAM,
        StageCode(
            f"{module}.segment",
            check=f"{module}.check",
            libraries=TEXT_LIBRARIES,
            models=splitter_models(splitter),
        ),
        outputs=(corpus + SHARD_SUFFIX, FILE_NAMES),
        optional_outputs=(f"*{SHARD_SUFFIX}", DROPPED, "work/*/*"),
        settings={**by_section(settings, ["segment", "beam"]), f"corpora.{corpus}": row},
        files={corpus: path_key},
        skip_reason=_skip_reason_if_off(path_key, settings),
    )


def _cloze(settings: Settings) -> Stage:
    return Stage(
        StageId("cloze"),
        StageKind.PLAIN,
        StageCode(
            "pipelines.stories.cloze.prepare_cloze", check="pipelines.stories.cloze.check", libraries=TEXT_LIBRARIES
        ),
        outputs=(FINGERPRINTS,),
        optional_outputs=("validation.parquet", "test.parquet"),
        settings=by_section(settings, ["cloze"]) | row_sections(settings, "sets", *SET_FIELDS),
        files={name: field_key("sets", name, "path") for name in sets_of(settings)},
    )


def _stories(experiment: Experiment) -> Stage:
    settings = experiment.settings
    is_absent = not (experiment.has_stories or experiment.has_data_folder)
    no_stories = (
        "There are no stories to train on. Give --data with a rocstories/ folder, or set data.rocstories. "
        "To use the sample stories, give --data builtin:sample."
    )
    return Stage(
        StageId("stories"),
        StageKind.PLAIN,
        StageCode(
            "pipelines.stories.stage.prepare_stories",
            check="pipelines.stories.stage.check",
            libraries=TEXT_LIBRARIES,
        ),
        outputs=(f"train/stories{SHARD_SUFFIX}", SIZES_FILE),
        optional_outputs=(f"heldout/stories{SHARD_SUFFIX}", DROPPED),
        settings=by_section(settings, ["stories"]),
        needs=("cloze",),
        only_file={"cloze": FINGERPRINTS},
        files={"rocstories": "data.rocstories"},
        skip_reason=_skip_reason_if_off("data.rocstories", settings) or (no_stories if is_absent else ""),
    )


def _pairs(experiment: Experiment) -> Stage:
    no_corpus = (
        "There is no corpus: --data gives no wikipedia/ or books/ folder. Check --data, set corpora.NAME.path, "
        "or start from a pretrained model with --use pretrain=URL. For clean text alone, use `storycloze sentences`."
    )
    filters = filters_of(experiment.settings)
    return Stage(
        StageId("pairs"),
        StageKind.BEAM,
        StageCode(
            "pipelines.pairs.stage.make_pairs",
            check="pipelines.filters.filter_set.check" if filters else "",
            classes=user_functions(filters),
            files=data_patterns(filters),
            libraries=("pyarrow", "numpy", *filter_libraries(filters)),
        ),
        outputs=("train/*-*-*.parquet", SIZES_FILE, *PROVENANCE_FILES),
        optional_outputs=(f"heldout/*{SHARD_SUFFIX}", DROPPED, "work/*/*"),
        settings=by_section(experiment.settings, ["pairs", "beam"]) | filter_sections(filters),
        needs=(*(StageId("segment", corpus).name for corpus in experiment.corpora), "cloze"),
        only_file={"cloze": FINGERPRINTS},
        skip_reason="" if experiment.corpora else no_corpus,
    )


def _sentences(experiment: Experiment) -> Stage:
    pairs = _pairs(experiment)
    return replace(
        pairs,
        id=StageId("sentences"),
        code=replace(pairs.code, function="pipelines.pairs.sentences.write_sentences"),
        needs=tuple(name for name in pairs.needs if name != "cloze"),
        outputs=(DOCUMENTS,),
        optional_outputs=pairs.outputs + pairs.optional_outputs,
        only_file={},
    )


def _skip_reason_if_off(path_key: str, settings: Settings) -> str:
    if settings.get(path_key) != NONE:
        return ""
    return f"It has no files, since {path_key} is {NONE}. Set {path_key} to a path."


def _install_hint(stage: Stage) -> str:
    """Returns a skip reason if the stage's libraries are missing, as on a machine set up only for training."""
    libraries = [*stage.code.libraries, "apache-beam"] if stage.kind is StageKind.BEAM else stage.code.libraries
    if missing := missing_libraries(libraries):
        return (
            f"It needs {' and '.join(missing)}. Install storycloze with all its dependencies, or build pairs, stories "
            "and cloze on another machine and pass each with --use."
        )
    return ""
