"""The stages that build models: a tokenizer, a network, word and sentence vectors, and a tuned language model."""

from dataclasses import replace

from common.errors import InputError
from common.extras import requirements
from common.user_code import is_user_class
from flows.config.experiment import Experiment
from flows.config.schema import DataSettings, Settings, SystemSettings, by_section, corpora_of, row_sections, section_of
from flows.graph.stage import USER_CODE, Stage, StageCode, StageId, StageKind, install_hint, missing_libraries
from model.baselines.settings import VectorsSettings
from model.pretrained.settings import EncoderSettings, LmSettings
from model.settings import ARCHITECTURES, BpeSettings, NetworkSettings, TrainSettings

NETWORK_LIBRARIES = requirements("network")
# The only `network` settings in the cache key of a user's network. The rest apply only to built-in networks.
USER_NETWORK_SETTINGS = ("architecture", "options", "max_tokens")
SPACY_MODELS_WITH_VECTORS = ("en_core_web_lg", "en_core_web_md")
NETWORK_OUTPUTS = ("model.safetensors", "config.json", "tokenizer.model")
_MODEL_FILES = (*NETWORK_OUTPUTS, "system.json", *USER_CODE)
OPTIONAL_TRAINING_OUTPUTS = (
    *_MODEL_FILES,
    *(f"best/{name}" for name in (*_MODEL_FILES, "heldout.json")),
    "logs/curves.json",
    "logs/events.out.tfevents.0.storycloze",
    "resume/step-*.safetensors",
    "work/checkpoints/step-*.safetensors",
    "work/meetings/*",
)


def model_stages(experiment: Experiment, declared: SystemSettings) -> list[Stage]:
    settings = experiment.settings
    network = network_class(settings)
    pretrain = StageCode("model.training.stages.pretrain", classes=(network,), libraries=NETWORK_LIBRARIES)
    if is_user_class(network):
        pretrain = replace(pretrain, files=declared.files, libraries=(*NETWORK_LIBRARIES, *declared.libraries))
    finetune = replace(pretrain, function="model.training.stages.finetune")
    stages = [_bpe_stage(experiment), _pretrain_stage(experiment, pretrain), _finetune_stage(settings, finetune)]
    stages += [_vectors_stage(settings), _tune_stage(settings), _encode_stage(settings)]
    return [replace(stage, skip_reason=stage.skip_reason or install_hint(stage.code.libraries)) for stage in stages]


def network_class(settings: Settings) -> str:
    """Returns the network's dotted class name, or a user's `file.py:Class`."""
    architecture = section_of(settings, "network", NetworkSettings).architecture
    return architecture if is_user_class(architecture) else ARCHITECTURES[architecture]


def _bpe_stage(experiment: Experiment) -> Stage:
    bpe = section_of(experiment.settings, "bpe", BpeSettings)
    use_stories = bpe.use_stories and experiment.has_stories
    sections = by_section(experiment.settings | {"bpe.use_stories": use_stories}, ["bpe"])
    function = "model.bpe.list_words" if bpe.words else "model.bpe.train_bpe"
    needs: tuple[str, ...]
    if bpe.words:
        needs = ("stories",)
    elif use_stories:
        needs = ("pairs", "stories")
    else:
        needs = ("pairs",)
    code = StageCode(function, libraries=("sentencepiece", "numpy"))
    return Stage(StageId("bpe"), StageKind.PLAIN, code, outputs=("tokenizer.model",), settings=sections, needs=needs)


def _pretrain_stage(experiment: Experiment, code: StageCode) -> Stage:
    settings = experiment.settings
    sections = by_section(settings, ["network", "pretrain", "compute"]) | row_sections(settings, "corpora", "weight")
    if is_user_class(network_class(settings)):
        sections["network"] = {name: sections["network"][name] for name in USER_NETWORK_SETTINGS}
    stage = Stage(
        StageId("pretrain"),
        StageKind.TRAINING,
        code,
        outputs=NETWORK_OUTPUTS,
        optional_outputs=OPTIONAL_TRAINING_OUTPUTS,
        settings=sections,
        needs=("pairs", "bpe"),
        monitors=("cloze",),
    )
    if not stage.training.steps:
        if stage.continue_from:
            raise InputError(
                "pretrain.continue_from needs pretrain.steps above 0. "
                "To use the model without further training, pass it with --use."
            )
        initialise = replace(code, function="model.training.stages.initialise")
        return replace(stage, kind=StageKind.PLAIN, code=initialise, needs=("bpe",))
    corpora = corpora_of(settings)
    if experiment.corpora and not any(corpora[name].weight for name in experiment.corpora):
        names = " and ".join(experiment.corpora)
        return replace(stage, skip_reason=f"It gives {names} no weight, and there is no other corpus.")
    if stage.continue_from:
        # The network's sizes and the tokenizer come from the model that training continues from.
        without_sizes = {name: values for name, values in sections.items() if name != "network"}
        return replace(stage, settings=without_sizes, needs=("pairs",))
    return stage


def _finetune_stage(settings: Settings, code: StageCode) -> Stage:
    continue_from = section_of(settings, "finetune", TrainSettings).continue_from
    return Stage(
        StageId("finetune"),
        StageKind.TRAINING,
        code,
        outputs=NETWORK_OUTPUTS,
        optional_outputs=OPTIONAL_TRAINING_OUTPUTS,
        settings=by_section(settings, ["finetune", "compute"]),
        needs=("stories",) if continue_from else ("pretrain", "stories"),
        monitors=("cloze",),
    )


def _vectors_stage(settings: Settings) -> Stage:
    vectors = section_of(settings, "vectors", VectorsSettings)
    glove = section_of(settings, "data", DataSettings).vectors
    spacy_model = vectors.spacy_model
    if spacy_model == "auto":
        installed = [name for name in SPACY_MODELS_WITH_VECTORS if not glove and not missing_libraries([name])]
        spacy_model = next(iter(installed), "")
    texts = ("pairs", "stories") if vectors.use_pairs else ("stories",)
    return Stage(
        StageId("vectors"),
        StageKind.PLAIN,
        StageCode(
            "model.baselines.vectors.make_vectors",
            check="model.baselines.vectors.check" if glove or spacy_model else "",
            libraries=("numpy", "scikit-learn"),
            models=(spacy_model,) if spacy_model else (),
        ),
        outputs=("vectors.parquet", "system.json"),
        settings=by_section(settings | {"vectors.spacy_model": spacy_model}, ["vectors"]),
        needs=() if glove or spacy_model else texts,
        files={"vectors": "data.vectors"} if glove else {},
    )


def _tune_stage(settings: Settings) -> Stage:
    model = section_of(settings, "lm", LmSettings).model
    return Stage(
        StageId("tune"),
        StageKind.TRAINING,
        StageCode(
            "model.pretrained.tuning.tune",
            libraries=(*NETWORK_LIBRARIES, "transformers"),
            models=(model,),
        ),
        outputs=("model.safetensors", "system.json"),
        optional_outputs=OPTIONAL_TRAINING_OUTPUTS,
        # Leave out lm.precision. It applies only to scoring, so changing it must not tune the model again.
        settings={"lm": {"model": model}} | by_section(settings, ["tune", "compute"]),
        needs=("stories",),
        monitors=("cloze",),
    )


def _encode_stage(settings: Settings) -> Stage:
    return Stage(
        StageId("encode"),
        StageKind.PLAIN,
        StageCode(
            "model.pretrained.encoder.encode_stories",
            check="model.pretrained.encoder.check",
            libraries=("torch", "transformers"),
            models=(section_of(settings, "encoder", EncoderSettings).model,),
        ),
        outputs=("vectors-00000.safetensors",),
        optional_outputs=("vectors-*.safetensors",),
        settings=by_section(settings, ["encoder", "compute"]),
        needs=("stories",),
    )
