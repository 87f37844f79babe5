"""What the launcher asks of an object store."""

import hashlib
import json
import random
import time
import uuid
from http import HTTPStatus
from itertools import pairwise

import pytest

from benchmarks import planning
from benchmarks.stand_in_workers import COPIES
from common import files
from common.errors import is_retryable, serialize_error
from common.parallel import for_each
from flows.store.artifact import Manifest
from flows.store.runs import RunRecorder, read_run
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
    with serving(Forbidding) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        filesystem, _ = files.locate("gs://closed")
        filesystem.clear_instance_cache()
        yield "gs://closed"
    filesystem.clear_instance_cache()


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


@pytest.mark.parametrize(("status", "retried"), [(401, False), (403, False), (429, True), (503, True)])
def test_which_of_gcsfs_errors_are_retried(gcs, status, retried):
    from gcsfs.retry import HttpError, validate_response

    with pytest.raises((OSError, HttpError)) as raised:
        validate_response(status, json.dumps({"error": {"message": "no"}}), "path")
    assert is_retryable(raised.value) == retried


def test_which_of_googles_errors_are_retried():
    from google.api_core.exceptions import Forbidden, ServiceUnavailable, TooManyRequests
    from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError

    transient = [ServiceUnavailable(""), TooManyRequests(""), TransportError(), RefreshError(retryable=True)]
    transient.append(RefreshError())
    transient[-1].__cause__ = TransportError()
    assert {serialize_error(error)["kind"] for error in transient} == {"transient"}
    refused = [Forbidden(""), RefreshError("invalid_grant"), DefaultCredentialsError()]
    assert {serialize_error(error)["kind"] for error in refused} == {"input"}


def test_gcs_is_reached_by_its_json_api_alone(gcs):
    assert type(files.locate(gcs)[0]).__name__ == "GCSFileSystem"


def test_a_runs_record_on_gcs_is_written_at_most_once_a_second_and_misses_nothing(gcs, monkeypatch):
    filesystem, times = files.locate(gcs)[0], []
    write = filesystem.pipe_file
    monkeypatch.setattr(filesystem, "pipe_file", lambda *arguments: times.append(time.monotonic()) or write(*arguments))
    run = RunRecorder(f"{gcs}/paced", "command")
    for_each(lambda number: run.use({f"stage-{number}": "folder"}), range(30))
    assert len(read_run(f"{gcs}/paced", run.name).artifacts) == 30
    run.end()
    assert 3 <= len(times) <= 5
    assert min(later - earlier for earlier, later in pairwise(times)) >= 1
