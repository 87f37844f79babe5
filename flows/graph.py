"""The stage graph. A stage is an inert declaration; nothing here imports the code that it names."""

from dataclasses import dataclass

from flows.configuration.settings import Settings

FINGERPRINTS = "cloze/fingerprints.txt"
CORPORA = ("wikipedia", "books")


@dataclass(frozen=True)
class Stage:
    name: str
    # The dotted name of a function that takes a Job and fills its output folder.
    function: str
    # A pattern that one of its outputs matches, by which `--use` knows an artifact of the wrong kind.
    makes: str
    settings: tuple[str, ...] = ()
    # Stages, or single files of theirs as "stage/file".
    needs: tuple[str, ...] = ()
    # The roles of the raw files that it reads.
    data: tuple[str, ...] = ()
    # The distributions whose major and minor versions shape its output.
    libraries: tuple[str, ...] = ()
    # A quick function that refuses bad input before any stage runs.
    check: str | None = None
    # It trains a network: it is expensive, has the machine to itself, and may run under torchrun or in Docker.
    trains: bool = False
    # It shows the settings and counts of everything upstream.
    describes: bool = False

    @property
    def upstream(self) -> list[str]:
        return [need.partition("/")[0] for need in self.needs]


def stage_graph(settings: Settings, corpora: list[str]) -> dict[str, Stage]:
    """Every stage, each after those that it needs."""
    text = ("pyarrow", "charset-normalizer", "ftfy")
    network = ("torch", "numpy", "sentencepiece")
    stages = [
        Stage(
            "segment-wikipedia",
            "pipelines.wikipedia.stage.segment",
            makes="wikipedia-*.parquet",
            settings=("segment", "beam"),
            data=("wikipedia",),
            libraries=("pyarrow", "spacy"),
            check="pipelines.wikipedia.stage.check",
        ),
        Stage(
            "segment-books",
            "pipelines.books.stage.segment",
            makes="books-*.parquet",
            settings=("segment", "beam"),
            data=("books",),
            libraries=(*text, "spacy", "lxml"),
            check="pipelines.books.stage.check",
        ),
        Stage(
            "cloze",
            "pipelines.stories.cloze.prepare_cloze",
            makes="fingerprints.txt",
            settings=("cloze",),
            data=("validation", "test"),
            libraries=text,
            check="pipelines.stories.cloze.check",
        ),
        Stage(
            "stories",
            "pipelines.stories.stage.prepare_stories",
            makes="train/stories-*.parquet",
            settings=("stories",),
            needs=(FINGERPRINTS,),
            data=("rocstories",),
            libraries=(*text, "numpy", "spacy"),
            check="pipelines.stories.stage.check",
        ),
        Stage(
            "pairs",
            "pipelines.pairs.stage.make_pairs",
            makes="train/[bw]*.parquet",
            settings=("pairs", "beam"),
            needs=(*(f"segment-{corpus}" for corpus in corpora), FINGERPRINTS),
            libraries=("pyarrow", "numpy"),
        ),
        Stage(
            "bpe",
            "model.bpe.train_bpe",
            makes="tokenizer.model",
            settings=("bpe",),
            needs=("pairs", "stories") if settings["bpe.use_stories"] else ("pairs",),
            libraries=("sentencepiece", "numpy"),
        ),
        Stage(
            "pretrain",
            "model.training.stages.pretrain",
            makes="model.safetensors",
            settings=("network", "pretrain", "compute"),
            needs=("pairs", "bpe"),
            libraries=network,
            trains=True,
        ),
        Stage(
            "finetune",
            "model.training.stages.finetune",
            makes="model.safetensors",
            settings=("finetune", "compute"),
            needs=("pretrain", "stories"),
            libraries=network,
            trains=True,
        ),
        Stage(
            "evaluate",
            "model.evaluation.stage.evaluate",
            makes="predictions.parquet",
            settings=("compute",),
            needs=("finetune", "cloze"),
            libraries=(*network, "pyarrow"),
        ),
        Stage(
            "report",
            "flows.report.stage.write_report",
            makes="report.html",
            needs=("evaluate",),
            libraries=("jinja2", "matplotlib"),
            describes=True,
        ),
    ]
    return {stage.name: stage for stage in stages}
