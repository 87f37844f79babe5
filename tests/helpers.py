import os
import subprocess
import sys
import time
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from flows.config.data_folder import SAMPLE_NAME
from flows.config.request import Request
from flows.engine.plan import Plan
from flows.engine.runner import start_run

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
REAL = Path(os.environ.get("STORYCLOZE_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_real_data = pytest.mark.skipif(not REAL.exists(), reason="the real corpora are absent (STORYCLOZE_TEST_DATA)")

TINY = [
    "bpe.vocab_size=400",
    "network.embedding=16",
    "network.hidden=16",
    "network.sentence_hidden=8",
    "network.repeat_bonus=true",
    "pretrain.steps=6",
    "pretrain.batch_pairs=30",
    "finetune.steps=6",
    "finetune.batch_pairs=30",
    "report.systems=hlstm",
]
# A model of the stories alone, which takes no Beam stage.
QUICK = ["bpe.words=true", "pretrain.steps=0", "finetune.steps=2"]
# What tests/fixtures/store-v1-half-trained was made with.
HALF_TRAINED = ["pretrain.steps=20", "pretrain.precision=float32"]
ENDLESS = ["pretrain.steps=1000000", "pretrain.checkpoint_steps=1000000", "pretrain.heldout_steps=5"]
TINY_OPTIONS = [f"--set={assignment}" for assignment in TINY]


def request(store, *stages, set=(), data=SAMPLE_NAME, **options):
    return Request(stages=stages, data=data and str(data), set=[*TINY, *set], store=str(store), **options)


def plan(store, *stages, **options):
    return Plan(request(store, *stages, **options))


def build(store, *stages, events=None, **options):
    """Builds as the flow does, without Prefect. Returns the names of the stages that ran."""
    listen = ([] if events is None else events).append
    with start_run(request(store, *stages, **options), listen) as runner:
        return [stage.name for stage in runner.plan.stages if runner.build(stage, listen)]


def pending(store, *stages, **options):
    return {name: reason for name, artifact, reason in plan(store, *stages, **options).statuses() if not artifact}


def artifact(store, stage, **options):
    return plan(store, stage, **options).statuses()[-1].artifact


def folder(store, stage, **options):
    return Path(artifact(store, stage, **options).url)


def set_options(*assignments):
    return [*TINY_OPTIONS, *(f"--set={assignment}" for assignment in assignments)]


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def use_options(store, *stages):
    return [f"--use={stage}={folder(store, stage)}" for stage in stages]


def checkpoints_in(store):
    return sorted(store.glob("pretrain/*/work/checkpoints/*.safetensors"))


def wait_for_training(store):
    """Until a second pretraining has taken some steps."""
    wait_for(lambda: list(store.glob("pretrain/*/logs/curves.json"))[1:])


def contents(store, *stages, **options):
    return {name: found.manifest.files for name, found, _ in plan(store, *stages, **options).statuses()}


def storycloze(*arguments, status=0, **options):
    result = subprocess.run(
        [BIN / "storycloze", *map(str, arguments)], capture_output=True, text=True, timeout=400, **options
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def page(text, title="Page", extra="<ns>0</ns>"):
    return f"<page><title>{title}</title>{extra}<revision><text>{escape(text)}</text></revision></page>\n"


def dump(*pages):
    return f"<mediawiki>\n{''.join(pages)}</mediawiki>\n".encode()


def invented_sentences(random, count):
    """Distinct sentences of made-up words."""
    word = lambda: "".join(random.choices("bdfglmnprt", k=2)) + random.choice("aeiou") + "sk"  # noqa: E731
    return [f"The {' '.join(word() for _ in range(random.randint(6, 12)))}." for _ in range(count)]


def without_time(counts):
    """Returns the counts that two identical runs share."""
    return {name: value for name, value in counts.items() if name != "training_seconds"}
