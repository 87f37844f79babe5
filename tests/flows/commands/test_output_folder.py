"""A command's output appears whole or not at all."""

import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from common import files
from common.errors import InputError
from flows.api import export_system
from flows.config.data_folder import SAMPLE
from model.api import StoryModel

KILLED_AFTER_WRITING = """
import os, sys
from common import files
from flows.cli.main import main
suffix, write = sys.argv.pop(1), files.write_bytes
def write_and_die(url, data):
    write(url, data)
    if url.endswith(suffix):
        os.kill(os.getpid(), 9)
files.write_bytes = write_and_die
main()
"""


def kill_after_writing(suffix, *arguments):
    result = subprocess.run([sys.executable, "-c", KILLED_AFTER_WRITING, suffix, *map(str, arguments)])
    assert result.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_killed_sentences_leaves_no_folder_and_can_be_repeated(tmp_path, command):
    arguments = ["sentences", f"{SAMPLE}/books", "--out", tmp_path / "clean"]
    kill_after_writing(".parquet", *arguments)
    assert not (tmp_path / "clean").exists()
    assert command(*arguments).out.startswith(f"{len(pq.read_table(tmp_path / 'clean')):,} sentences")
    assert [path.name for path in tmp_path.iterdir()] == ["clean"]


def test_a_killed_export_leaves_no_folder_and_can_be_repeated(built, tmp_path):
    kill_after_writing("system.json", "export", "hlstm", tmp_path / "model", "--store", built)
    assert not (tmp_path / "model").exists()
    export_system("hlstm", tmp_path / "model", store=built)
    assert len(StoryModel(tmp_path / "model").score(["It ran."], ["A.", "B."])) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.slow
def test_a_folder_that_cannot_be_renamed_does_not_load_until_it_is_whole(tmp_path, command, monkeypatch):
    """An object store has no rename, and neither has the current folder."""
    monkeypatch.chdir(tmp_path)
    arguments, copy = ["sentences", f"{SAMPLE}/books", "--out", "."], files.copy

    def interrupted(source, target):
        copy(source, target)
        if "unfinished" not in target:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(files, "copy", interrupted)
        assert not command(*arguments).out
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(tmp_path)
    assert command(*arguments).out == f"{len(pq.read_table(tmp_path)):,} sentences: .\n"
    with pytest.raises(InputError, match="not an empty folder"):
        command(*arguments)
