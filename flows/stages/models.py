"""The stages from pairs to models: a tokenizer, a network, word vectors, and a tuned language model."""

from dataclasses import replace

from common.errors import InputError
from common.user_code import is_users
from flows.configuration.experiment import Experiment
from flows.configuration.sections import Settings, by_section, row_sections, rows_of
from flows.stages.obstacles import lacking_library
from flows.stages.stage import Code, Stage, Work
from model.settings import ARCHITECTURES

NETWORK = ("torch", "numpy", "sentencepiece")
# The others are sizes of the built-in networks, and must not retrain a user's.
USERS_NETWORK_SETTINGS = ("architecture", "options", "max_tokens")


def model_stages(experiment: Experiment, system_libraries: tuple[str, ...]) -> list[Stage]:
    settings = experiment.settings
    network = network_class(settings)
    libraries = (*NETWORK, *system_libraries) if is_users(network) else NETWORK
    pretrain = Code("model.training.stages.pretrain", classes=(network,), libraries=libraries)
    finetune = replace(pretrain, function="model.training.stages.finetune")
    stages = [_bpe(experiment), _pretrain(experiment, pretrain), _finetune(settings, finetune)]
    stages += [_vectors(settings), _tune(settings)]
    return [replace(stage, obstacle=stage.obstacle or lacking_library(stage.code.libraries)) for stage in stages]


def network_class(settings: Settings) -> str:
    architecture = settings["network.architecture"]
    return architecture if is_users(architecture) else ARCHITECTURES[architecture]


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
    code = Code(function, libraries=("sentencepiece", "numpy"))
    return Stage("bpe", Work.PLAIN, code, makes="tokenizer.model", settings=sections, needs=needs)


def _pretrain(experiment: Experiment, code: Code) -> Stage:
    settings = experiment.settings
    sections = by_section(settings, ["network", "pretrain", "compute"]) | row_sections(settings, "corpora", "weight")
    if is_users(settings["network.architecture"]):
        sections["network"] = {name: sections["network"][name] for name in USERS_NETWORK_SETTINGS}
    stage = Stage("pretrain", Work.TRAINING, code, makes="model.safetensors", settings=sections, needs=("pairs", "bpe"))
    if not settings["pretrain.steps"]:
        if stage.continues:
            raise InputError("pretrain.continue_from needs pretrain.steps above 0. To take it as it is, give --use.")
        initialise = replace(code, function="model.training.stages.initialise")
        return replace(stage, work=Work.PLAIN, code=initialise, needs=("bpe",))
    corpora = rows_of(settings, "corpora")
    if experiment.corpora and not any(corpora[name]["weight"] for name in experiment.corpora):
        weightless = " and ".join(experiment.corpora)
        return replace(stage, obstacle=f"It gives {weightless} no weight, and there is no other corpus.")
    if stage.continues:  # That model brings its sizes and its tokenizer.
        without_sizes = {name: values for name, values in sections.items() if name != "network"}
        return replace(stage, settings=without_sizes, needs=("pairs",))
    return stage


def _finetune(settings: Settings, code: Code) -> Stage:
    return Stage(
        "finetune",
        Work.TRAINING,
        code,
        makes="model.safetensors",
        settings=by_section(settings, ["finetune", "compute"]),
        needs=("stories",) if settings["finetune.continue_from"] else ("pretrain", "stories"),
    )


def _vectors(settings: Settings) -> Stage:
    glove, spacy_model = settings["data.vectors"], settings["vectors.spacy_model"]
    texts = ("pairs", "stories") if settings["vectors.use_pairs"] else ("stories",)
    return Stage(
        "vectors",
        Work.PLAIN,
        Code(
            "model.baselines.vectors.make_vectors",
            check="model.baselines.vectors.check" if glove or spacy_model else "",
            libraries=("numpy", "scikit-learn"),
            models=(spacy_model,) if spacy_model else (),
        ),
        makes="vectors.parquet",
        settings=by_section(settings, ["vectors"]),
        needs=() if glove or spacy_model else texts,
        files={"vectors": "data.vectors"} if glove else {},
    )


def _tune(settings: Settings) -> Stage:
    return Stage(
        "tune",
        Work.TRAINING,
        Code("model.pretrained.tuning.tune", libraries=(*NETWORK, "transformers"), models=(settings["lm.model"],)),
        makes="model.safetensors",
        settings=by_section(settings, ["lm", "tune", "compute"]),
        needs=("stories",),
    )
