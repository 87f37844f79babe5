"""Bad input is refused with its name and a hint, before any stage has run."""

import bz2
import random
import shutil

import pytest

from common.errors import InputError
from tests.helpers import build, folder, storycloze

DUMP = "wikipedia/sample-pages-articles.xml"


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda data: (data / "wikipedia/cut.bz2").write_bytes(bz2.compress((data / DUMP).read_bytes())[:-99]),
            "cut.bz2 is incomplete",
        ),
        (
            lambda data: (data / "wikipedia/a.xml.bz2").write_text("<html>429 Too Many Requests"),
            "a.xml.bz2 is not a MediaWiki dump.*429",
        ),
        (lambda data: empty(data / "books"), "books is empty.*data.books=none"),
        (lambda data: shutil.rmtree(data / "rocstories"), "rocstories does not exist.*data.rocstories=none"),
        (
            lambda data: (data / "rocstories/b.csv").write_text("id,s1,s2,s3,s4,s5\n1,One.,Two."),
            "b.csv, line 2: there is no sentence 3",
        ),
        (lambda data: [shutil.rmtree(data / name) for name in ("wikipedia", "books")], "no wikipedia/ or books/"),
    ],
)
def test_data(data, store, damage, message):
    before, events = set(store.glob("*/*/")), []
    damage(data)
    with pytest.raises(InputError, match=message):
        build(store, data=data, events=events)
    assert (events, set(store.glob("*/*/"))) == ([], before)


def test_a_missing_spacy_model(store):
    with pytest.raises(InputError, match="needs the spaCy model nope"):
        build(store, set=["segment.splitter=nope"])


def test_a_store_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to the store"):
        build(tmp_path / "file" / "store")


def test_damage_that_only_a_worker_meets_is_not_retried(data, store):
    packed, events = bytearray(bz2.compress((data / DUMP).read_bytes())), []
    packed[-300] ^= 0xFF
    # The preflight check reads both ends of the file.
    start = bz2.compress(b"<mediawiki>" + b" " * 2**22)
    end = bz2.compress(random.Random(0).randbytes(2**13)) + bz2.compress(b"</mediawiki>")
    (data / DUMP).write_bytes(start + packed + end)
    with pytest.raises(InputError, match=r"sample-pages-articles\.xml is incomplete or damaged"):
        build(store, "segment-wikipedia", data=data, events=events)
    assert [event["event"] for event in events if event["event"] != "log"] == ["started"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "pairs.minwords=3"], "Did you mean pairs.min_words"),
        (["run", "pretrian"], "Did you mean pretrain"),
        (["run", "--preset", "huge"], "cpu, demo, paper"),
        (["status", "--config", "nowhere.toml"], "nowhere.toml"),
        (["path", "pairs"], "storycloze run pairs"),
        (["sentences", "nowhere.txt"], "nowhere.txt does not exist"),
    ],
)
@pytest.mark.slow
def test_the_command_exits_2_with_one_message(tmp_path, arguments, message):
    result = storycloze(*arguments, status=2, cwd=tmp_path)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr


def test_a_damaged_model_is_refused_before_any_stage(store, tmp_path, command):
    model = shutil.copytree(folder(store, "pretrain"), tmp_path / "model")
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match=r"model\.safetensors is damaged or was edited"):
        command("generate", "Tom ran.", "--model", model)
    (model / "manifest.json").unlink()
    weights.write_bytes(b"<html>")
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        build(tmp_path / "new", use=[f"pretrain={model}"])
    assert not list((tmp_path / "new").glob("*/*/"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["finetune.negatives=2"], r"finetune\.negatives must be 0"),
        (["network.architecture=discriminator"], r"pretrain\.negatives must be above 0"),
        (["systems.uw-lm.set.finetune.negatives=1", "report.systems=uw-lm"], "finetune-uw-lm: with"),
        (["bpe.vocab_size=100000"], "too large for [\\d,]+ bytes"),
        (["corpora.books.weight=0", "corpora.wikipedia.weight=0"], "no weight"),
        (["compute.torchrun=--nnodes=two"], "torchrun rejected"),
        (["compute.torchrun=--nodes=2"], "torchrun rejected"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_stage(tmp_path, in_process, settings, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, set=settings)
    assert not list(tmp_path.glob("*/*/"))
