"""A graph of two stages that take no time, for the tests of the store, its keys and `gc`."""

from flows.config.schema import by_section
from flows.graph.stage import Stage, StageCode, StageId, StageKind

SOURCE = """
from dataclasses import dataclass
from pathlib import Path

from common import files
from common.errors import InputError
from common.events import note
from common.settings import setting
from model.toy_text import SEPARATOR


@dataclass(frozen=True)
class Settings:
    repeats: int = setting(1, "How often the text is repeated.")
    log_steps: int = setting(20, "Steps between log lines.", operational=True)


def prepare(job):
    \"""Copies the text.\"""
    text = b"".join(Path(file["url"]).read_bytes() for file in job.data["rocstories"])
    if len(text) < 1:
        problem = "There is no text."
        raise InputError(f"{problem} Add some.")
    note("copying")  # A comment.
    files.write_bytes(f"{job.output}/text.parquet", text * Settings().repeats + SEPARATOR)


def train(job):
    text = b"".join(path.read_bytes() for folder in job.inputs.values() for path in Path(folder).glob("*.parquet"))
    weights = text + repr(job.settings["finetune"]).encode()
    for name in ("model.bin", "best/model.bin", "logs/curves.json", "work/checkpoints/step-1.bin"):
        files.write_bytes(f"{job.output}/{name}", weights)
"""
FILES = {"model/toy.py": SOURCE, "model/toy_text.py": 'SEPARATOR = b"."\n', "model/toy_unused.py": "UNUSED = 1\n"}
OUTPUTS = {
    "stories": ("*", "text.parquet"),
    "finetune": ("model.bin", "best/model.bin", "logs/curves.json", "work/checkpoints/step-*.bin"),
}


def toy_graph(experiment):
    stories = Stage(
        StageId("stories"),
        StageKind.PLAIN,
        StageCode("model.toy.prepare", libraries=("pyarrow",)),
        ("*",),
        OUTPUTS["stories"],
        by_section(experiment.settings, ["stories"]),
        files={"rocstories": "data.rocstories"},
    )
    finetune = Stage(
        StageId("finetune"),
        StageKind.TRAINING,
        StageCode("model.toy.train"),
        ("model.bin",),
        OUTPUTS["finetune"],
        by_section(experiment.settings, ["finetune", "compute"]),
        needs=("stories",),
    )
    return {"stories": stories, "finetune": finetune}
