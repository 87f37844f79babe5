"""Inputs over HTTP, and the credentials that their URLs may hold."""

from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from common.errors import InputError
from flows.config.data_folder import SAMPLE
from tests.helpers import build, contents, folder, storycloze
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


def test_a_page_shows_a_url_only_if_it_is_a_source(site, store, command, tmp_path):
    url = f"{site}/cloze/test.csv?share=s3cret"
    options = {"set": [f"sets.mine.path={url}", "sets.mine.source=https://example.org/about"]}
    build(store, **options)
    command("compare", url, "first", "--html", tmp_path / "comparison.html")
    command("audit", url, "--against", f"{site}/cloze/test.csv", "--html", tmp_path / "audit.html")
    command("export", "hlstm", tmp_path / "exported", "--store", store)
    report = folder(store, "report", **options) / "report.html"
    assert "https://example.org/about" in report.read_text()
    for page in (report, *tmp_path.glob("*.html"), tmp_path / "exported/README.md"):
        text = page.read_text()
        assert ("test.csv" in text, "127.0.0.1" in text, "s3cret" in text) == (True, False, False), page


def test_a_set_whose_url_was_stored_without_its_credential_must_be_given_again(site, store, command):
    signed = f"{site}/cloze/test.csv?signature=hunter2"
    build(store, "evaluate", set=[f"sets.mine.path={signed}"])
    with pytest.raises(InputError, match="without its credential"):
        command("predict", "mine", "--store", store)
    assert len(command("predict", signed, "--store", store).out.splitlines()) == 11
