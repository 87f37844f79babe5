"""Inputs over HTTP, and the credentials that their URLs may hold."""

from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from flows.config.sources import SAMPLE
from tests.helpers import build, contents, storycloze
from tests.servers import Handler, serving


class Files(Handler, SimpleHTTPRequestHandler):
    """Like many simple servers, it ignores a request for a range."""


@pytest.fixture
def site():
    with serving(partial(Files, directory=SAMPLE)) as server:
        yield server.url


def test_a_data_folder_on_the_web_gives_the_same_bytes(site, built, tmp_path):
    build(tmp_path, "segment-wikipedia", "stories", data=site)
    assert contents(tmp_path, "segment-wikipedia", "stories", data=site) == contents(
        built, "segment-wikipedia", "stories"
    )


def test_no_credential_reaches_the_store_or_the_terminal(site, store):
    signed = f"{site.replace('://', '://me:hunter2@')}/cloze/test.csv?signature=hunter2"
    events = []
    build(store, set=[f"data.test={signed}"], force=["cloze", "report"], events=events)
    failed = storycloze(
        "run", "cloze", "--store", store, "--set", f"data.test={signed.replace('test.', 'no.')}", status=2
    )
    assert "no.csv" in failed.stderr
    assert "hunter2" not in f"{events}{failed.stderr}"
    assert not [path for path in store.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
