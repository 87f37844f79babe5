"""A reader repeats a run from its report or its model card."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import lxml.html
import pytest

from common.versions import library_version
from flows.report import install
from tests.dataset_hub import dataset_hub
from tests.helpers import QUICK, ROOT, build, folder, set_options

SETTINGS = [*QUICK, "report.systems=hlstm,first", "evaluate.generated=0"]


def report(store, *settings):
    options = {"data": "data", "set": [*SETTINGS, *settings]}
    build(store, **options)
    return folder(store, "report", **options)


def text_of(report, element):
    return lxml.html.parse(report / "report.html").getroot().get_element_by_id(element).text_content()


def sources_in(report):
    rows = lxml.html.parse(report / "report.html").xpath("//table[@id='layout']/tbody/tr")
    return {row[1].text: row[3].text for row in rows}


@pytest.fixture
def fetched(command, tmp_path, monkeypatch):
    """The author's folder is the current one, and has the starter data."""
    (tmp_path / "author").mkdir()
    monkeypatch.chdir(tmp_path / "author")
    monkeypatch.setattr("common.stopping.STOP_SIGNALS", ())  # An untracked run trains in a thread.
    with dataset_hub(monkeypatch):
        command("fetch", "starter")
        yield


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_commands_on_the_page_give_its_results_in_a_new_folder(fetched, command, tmp_path, monkeypatch):
    original = report("store")
    command("export", "hlstm", "card", "--store=store", "--data=data", *set_options(*SETTINGS))
    card = Path("card/README.md").read_text()
    assert text_of(original, "downloads").splitlines()[0] in card
    assert text_of(original, "install") in card
    assert "wza/roc\\_stories (a third party's copy)" in card

    (tmp_path / "reader").mkdir()
    monkeypatch.chdir(tmp_path / "reader")
    subprocess.run(["sh", "-e"], input=text_of(original, "downloads"), text=True, check=True)
    _, *arguments = shlex.split(text_of(original, "command").replace("\\\n", ""))
    command(*arguments, "--untracked")
    (repeated,) = Path("artifacts").glob("report/*/")
    for name in ("metrics.json", "predictions.parquet"):
        assert (repeated / name).read_bytes() == (original / name).read_bytes()


@pytest.mark.slow
def test_a_source_is_stated_only_if_it_was_recorded_for_that_content_or_given(fetched):
    edited = Path("data/rocstories/ROCStories_winter2017.csv")
    edited.write_text(edited.read_text() + "\n")
    sources = sources_in(report("store"))
    assert "MoE-UNC/story_cloze (a third party's copy)" in sources["test"]
    assert sources["rocstories"].endswith("For 1 of the files: ask the author.")
    assert edited.name not in text_of(report("store"), "downloads")

    Path("data/cloze/.sources.json").unlink()
    assert sources_in(report("store"))["test"] == "ask the author"
    assert sources_in(report("store", "sets.test.source=my lab"))["test"] == "my lab"


def test_the_installation_has_the_lock_file_the_tagger_and_the_extras_that_the_run_needs(tmp_path):
    locked = [(name, library_version(name)) for name in ("torch", "transformers", "vaderSentiment")]
    others = [("en_core_web_sm", "3.8.0"), ("own_library", "1.2+cpu"), ("owner/model", "0" * 40), ("gone", "absent")]
    *_, make, activate, pins, tagger = install.installation([*locked, *others]).commands.splitlines()
    assert activate == f". {install.SOURCE}/.venv/bin/activate"
    assert pins == "python -m pip install own-library==1.2"
    assert tagger.endswith("python -m spacy download en_core_web_sm")
    assert "EXTRAS" not in install.installation(locked[:1]).commands

    shutil.copytree(ROOT, tmp_path / install.SOURCE, ignore=shutil.ignore_patterns(".*", "tests", "artifacts", "data"))
    steps = subprocess.check_output([*shlex.split(make), "--dry-run"], cwd=tmp_path, text=True)
    assert install.LOCK_FILE in steps
    assert "--extras 'lm'" in steps


def test_a_public_checkout_is_cloned_at_its_commit_unless_it_was_changed(tmp_path, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", "-C", tmp_path, *identity, *arguments], text=True).strip()

    monkeypatch.setattr(install, "ROOT", tmp_path)
    (tmp_path / "code.py").touch()
    for step in ("init -q", "add .", "commit -qm one", "remote add origin https://me:secret@example.org/a/b.git"):
        git(*step.split())
    from_author, commands = install.installation([])
    assert not from_author
    assert commands.startswith("git clone https://example.org/a/b.git ")
    assert git("rev-parse", "HEAD") in commands
    (tmp_path / "code.py").write_text("changed = True")
    assert "uncommitted changes" in install.installation([]).from_author


def test_a_wheel_has_no_lock_file_so_the_libraries_of_its_run_are_pinned(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "ROOT", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    record = tmp_path / "storycloze-9.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: storycloze\nVersion: 9")
    from_author, commands = install.installation([("numpy", library_version("numpy"))])
    assert "source code" in from_author
    assert commands.endswith(f"pip install numpy=={library_version('numpy')}")

    installed_from = {"url": "https://example.org/a/b", "vcs_info": {"commit_id": "abc"}}
    (record / "direct_url.json").write_text(json.dumps(installed_from))
    assert "checkout --quiet abc" in install.installation([]).commands
