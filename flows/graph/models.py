"""The stages from pairs to models: a tokenizer, a network, word and sentence vectors, and a tuned language model."""

from dataclasses import replace

from common.errors import InputError
from common.extras import requirements
from common.user_code import is_user_class
from flows.config.experiment import Experiment
from flows.config.schema import Settings, SystemSettings, by_section, row_sections, rows_of
from flows.graph.stage import USER_CODE, Stage, StageCode, StageId, StageKind, install_hint, missing_libraries
from model.settings import ARCHITECTURES

NETWORK_LIBRARIES = requirements("network")
# The others are sizes of the built-in networks, and must not retrain a user's.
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
    stages = [_bpe(experiment), _pretrain(experiment, pretrain), _finetune(settings, finetune)]
    stages += [_vectors(settings), _tune(settings), _encode(settings)]
    return [replace(stage, skip_reason=stage.skip_reason or install_hint(stage.code.libraries)) for stage in stages]


def network_class(settings: Settings) -> str:
    architecture = settings["network.architecture"]
    return architecture if is_user_class(architecture) else ARCHITECTURES[architecture]


def _bpe(experiment: Experiment) -> Stage:
    sections = by_section(experiment.settings, ["bpe"])
    if not experiment.has_stories:
        sections["bpe"]["use_stories"] = False
    needs: tuple[str, ...]
    if sections["bpe"]["words"]:
        function, needs = "model.bpe.list_words", ("stories",)
    elif sections["bpe"]["use_stories"]:
        function, needs = "model.bpe.train_bpe", ("pairs", "stories")
    else:
        function, needs = "model.bpe.train_bpe", ("pairs",)
    code = StageCode(function, libraries=("sentencepiece", "numpy"))
    return Stage(StageId("bpe"), StageKind.PLAIN, code, outputs=("tokenizer.model",), settings=sections, needs=needs)


def _pretrain(experiment: Experiment, code: StageCode) -> Stage:
    settings = experiment.settings
    sections = by_section(settings, ["network", "pretrain", "compute"]) | row_sections(settings, "corpora", "weight")
    if is_user_class(settings["network.architecture"]):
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
    if not settings["pretrain.steps"]:
        if stage.continue_from:
            raise InputError("pretrain.continue_from needs pretrain.steps above 0. To take it as it is, give --use.")
        initialise = replace(code, function="model.training.stages.initialise")
        return replace(stage, kind=StageKind.PLAIN, code=initialise, needs=("bpe",))
    corpora = rows_of(settings, "corpora")
    if experiment.corpora and not any(corpora[name]["weight"] for name in experiment.corpora):
        names = " and ".join(experiment.corpora)
        return replace(stage, skip_reason=f"It gives {names} no weight, and there is no other corpus.")
    if stage.continue_from:  # That model brings its sizes and its tokenizer.
        without_sizes = {name: values for name, values in sections.items() if name != "network"}
        return replace(stage, settings=without_sizes, needs=("pairs",))
    return stage


def _finetune(settings: Settings, code: StageCode) -> Stage:
    return Stage(
        StageId("finetune"),
        StageKind.TRAINING,
        code,
        outputs=NETWORK_OUTPUTS,
        optional_outputs=OPTIONAL_TRAINING_OUTPUTS,
        settings=by_section(settings, ["finetune", "compute"]),
        needs=("stories",) if settings["finetune.continue_from"] else ("pretrain", "stories"),
        monitors=("cloze",),
    )


def _vectors(settings: Settings) -> Stage:
    glove, spacy_model = settings["data.vectors"], settings["vectors.spacy_model"]
    if spacy_model == "auto":
        installed = [name for name in SPACY_MODELS_WITH_VECTORS if not glove and not missing_libraries([name])]
        spacy_model = next(iter(installed), "")
    texts = ("pairs", "stories") if settings["vectors.use_pairs"] else ("stories",)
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


def _tune(settings: Settings) -> Stage:
    return Stage(
        StageId("tune"),
        StageKind.TRAINING,
        StageCode(
            "model.pretrained.tuning.tune",
            libraries=(*NETWORK_LIBRARIES, "transformers"),
            models=(settings["lm.model"],),
        ),
        outputs=("model.safetensors", "system.json"),
        optional_outputs=OPTIONAL_TRAINING_OUTPUTS,
        # lm.precision applies only to scoring, so a change to it must not tune the model again.
        settings={"lm": {"model": settings["lm.model"]}} | by_section(settings, ["tune", "compute"]),
        needs=("stories",),
    )


def _encode(settings: Settings) -> Stage:
    return Stage(
        StageId("encode"),
        StageKind.PLAIN,
        StageCode(
            "model.pretrained.encoder.encode_stories",
            check="model.pretrained.encoder.check",
            libraries=("torch", "transformers"),
            models=(settings["encoder.model"],),
        ),
        outputs=("vectors-00000.safetensors",),
        optional_outputs=("vectors-*.safetensors",),
        settings=by_section(settings, ["encoder", "compute"]),
        needs=("stories",),
    )
