"""The whole pipeline with its data and its store on an object store."""

import pytest

from common import files
from flows.graph.build import declared_outputs
from flows.store.gc import GarbageCollector
from flows.store.store import Store
from model.api import StoryModel
from tests.helpers import HALF_TRAINED, ROOT, artifact, build, contents, pending, set_options


@pytest.mark.parametrize("service", ["s3", "gcs"])
def test_the_same_bytes_as_on_a_disk(request, service, built):
    bucket = request.getfixturevalue(service)
    store, data = f"{bucket}/whole", f"{bucket}/data"
    build(store, data=data)
    assert contents(store, "evaluate", data=data) == contents(built, "evaluate")
    assert pending(store, data=data) == {}
    assert len(StoryModel(artifact(store, "finetune", data=data).url).score(["Tom ran."], ["He fell."])) == 1

    old = artifact(store, "report", data=data).url
    files.write_bytes(f"{old}/report.html", b"altered")
    assert build(store, data=data) == ["report"]
    collector = GarbageCollector(Store(store), declared_outputs)
    (garbage,) = collector.find()
    assert collector.remove(garbage)
    assert not files.listing(old)


@pytest.mark.parametrize("service", ["s3", "gcs"])
def test_a_checkpoint_and_what_led_to_it_are_adopted_within_a_bucket(request, service, command):
    store, fixture = f"{request.getfixturevalue(service)}/upgraded", ROOT / "tests/fixtures/store-v1-half-trained"
    for name in files.listing(str(fixture)):
        files.write_bytes(f"{store}/{name}", (fixture / name).read_bytes())
    assert "adopted the checkpoint" in command("adopt", "pretrain", "--store", store, *set_options(*HALF_TRAINED)).out
    assert pending(store, "pretrain", set=HALF_TRAINED) == {"pretrain": "an earlier attempt is unfinished"}


def test_only_one_claim_wins_on_s3(s3):
    from flows.store.store import _create

    assert [_create(f"{s3}/claim", name) for name in "ab"] == [True, False]
