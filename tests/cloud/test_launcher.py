"""What the launcher asks of an object store."""

import hashlib
import json
import random
import uuid
from http import HTTPStatus

import pytest

from benchmarks import planning
from benchmarks.stand_in_workers import COPIES
from common import files
from common.errors import is_retryable, serialize_error
from flows.store.artifact import Manifest
from flows.store.store import Store
from pipelines.preview import sentences_in
from tests.helpers import storycloze
from tests.servers import Handler, serving


def test_a_further_work_item_costs_a_few_requests_and_its_input_is_read_once():
    few, many = planning.measure(4), planning.measure(24)
    assert many["verdicts"]["duplicate"] == many["verdicts"]["near_duplicate"] == 23 * COPIES
    assert (many["requests"] - few["requests"]) / 20 < 12
    assert (many["bytes_read"] - few["bytes_read"]) / 20 < 1.1 * planning.ITEM_BYTES


@pytest.fixture(params=["s3", "gcs"])
def store(request):
    return Store(f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}")


def test_a_file_of_several_blocks_has_its_plain_digest(store):
    content = random.Random(0).randbytes(2 * files.BLOCK_BYTES + 5)
    files.write_bytes(f"{store.url}/folder/large", content)
    files.write_bytes(f"{store.url}/folder/empty", b"")
    assert store.describe(f"{store.url}/folder") == {
        name: {"size": len(data), "digest": hashlib.sha256(data).hexdigest()}
        for name, data in (("empty", b""), ("large", content))
    }


def test_a_receipt_is_believed_only_where_the_stores_checksum_agrees(store):
    folder = f"{store.url}/stage/attempt"
    files.write_bytes(f"{folder}/as-written", b"first")
    files.write_bytes(f"{folder}/altered", b"other")
    known_digests = {hashlib.md5(data).hexdigest(): ["known_digests", 5] for data in (b"first", b"later")}
    files.write_json(f"{folder}/work/checksums/job.json", known_digests)
    digests = {name: entry["digest"] for name, entry in store.commit(folder, Manifest()).manifest.files.items()}
    assert digests == {"as-written": "known_digests", "altered": hashlib.sha256(b"other").hexdigest()}


class Forbidding(Handler):
    def do_GET(self):
        self.answer({"error": {"message": "me lacks storage.objects.get"}}, HTTPStatus.FORBIDDEN)


@pytest.fixture
def forbidden(monkeypatch):
    from gcsfs import GCSFileSystem

    with serving(Forbidding) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        GCSFileSystem.clear_instance_cache()
        yield "gs://closed"
    GCSFileSystem.clear_instance_cache()


def test_a_403_is_not_retried_and_names_the_fix(forbidden, tmp_path):
    for command in ("run", "status"):
        printed = storycloze(command, "--data", forbidden, "--store", tmp_path, status=2).stderr
        assert "storage.objects.get" in printed
        assert "Check your credentials" in printed
        assert "trying again" not in printed


def test_a_403_in_a_reader_is_not_taken_for_a_damaged_file(forbidden):
    with pytest.raises(OSError, match="Forbidden") as raised:
        list(sentences_in(f"{forbidden}/book.txt", 10))
    assert serialize_error(raised.value)["kind"] == "input"


@pytest.mark.parametrize(("status", "passes"), [(401, False), (403, False), (429, True), (503, True)])
def test_which_of_gcsfs_errors_may_pass(status, passes):
    from gcsfs.retry import HttpError, validate_response

    with pytest.raises((OSError, HttpError)) as raised:
        validate_response(status, json.dumps({"error": {"message": "no"}}), "path")
    assert is_retryable(raised.value) == passes
