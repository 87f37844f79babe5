"""A run on some of a user's data has only that data."""

import json
import shutil

import pytest

from common.errors import InputError
from flows.config.request import Request
from flows.engine.plan import Plan
from tests.helpers import TINY, artifact, build, folder, pending, plan

pytestmark = pytest.mark.usefixtures("in_process")
# With the report's own choice of systems.
OWN = "report.systems=[]"


def test_cases_alone_get_a_report_with_nothing_of_the_sample(store, tmp_path):
    cases = [{"story": f"It ran {n} miles.", "endings": ["It sat.", "It flew."], "label": n % 2} for n in range(12)]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, cases)))
    options, events = {"data": None, "set": [f"sets.mine.path={tmp_path}/mine.jsonl", OWN]}, []
    build(store, events=events, **options)
    said = " ".join(event["message"] for event in events)
    assert all(text in said for text in ("only as far as your data allows", "no corpus", "no stories"))
    report = folder(store, "report", **options)
    assert {(row["system"], row["split"]) for row in json.loads((report / "metrics.json").read_text())} == {
        ("first", "mine")
    }
    page = (report / "report.html").read_text()
    assert "bundled sample" not in page
    assert "that bow gets wrong" not in page


def test_a_corpus_alone_goes_as_far_as_pretraining(data, tmp_path):
    options = {"data": None, "set": [f"corpora.mine.path={data}/books"]}
    assert list(pending(tmp_path, **options)) == ["segment-mine", "cloze", "pairs", "bpe", "pretrain"]
    with pytest.raises(InputError, match=r"stories cannot run\. There are no stories"):
        plan(tmp_path, "finetune", **options)


def test_only_a_model_from_the_sample_goes_on_with_the_sample(built, tmp_path):
    def is_sample(model):
        return Plan(Request(set=[*TINY, OWN], store=str(tmp_path / "new"), use=[f"pretrain={model}"])).sources.is_sample

    assert is_sample(folder(built, "pretrain"))
    bare = shutil.copytree(folder(built, "pretrain"), tmp_path / "bare", ignore=shutil.ignore_patterns("manifest*"))
    assert not is_sample(bare)


@pytest.mark.parametrize("path", [".", "*", "**/*.txt"])
def test_a_corpus_does_not_read_a_store_within_it(built, data, monkeypatch, path):
    monkeypatch.chdir(data / "books")
    shutil.copytree(built, "older")
    shutil.copytree(folder(built, "finetune"), "my-model")
    options = {"data": None, "set": [f"corpora.mine.path={path}"]}
    assert build("artifacts", "segment-mine", "cloze", **options) == ["segment-mine", "cloze"]
    assert pending("artifacts", "segment-mine", **options) == {}
    read = [file["name"] for file in artifact("artifacts", "segment-mine", **options).manifest.data["mine"]]
    assert read == sorted(book.name for book in (data / "books").glob("*.txt"))


def test_a_users_file_where_the_store_keeps_its_digests_stays(tmp_path):
    (tmp_path / "digests.json").write_text('{"mine": 1}')
    build(tmp_path, "cloze")
    assert (tmp_path / "digests.json").read_text() == '{"mine": 1}'
