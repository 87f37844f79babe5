"""Only the data files of a downloaded dataset repository are read, and the other files are named."""

import json

import pytest

from common.errors import InputError
from tests.helpers import build
from tests.pipelines.helpers import zipped

NOTICE = b"This file describes the data. It is not a story."
OTHER_FILES = {
    "tales.py": b'"""%s"""\n\nimport datasets\n' % NOTICE,
    "README.md": NOTICE * 2000,
    "CITATION.cff": NOTICE,
    "requirements.txt": NOTICE,
    "dataset_infos.json": json.dumps({"default": {"description": NOTICE.decode()}}).encode(),
    "scripts/prepare.sh": b"# " + NOTICE,
    "scripts/explore.ipynb": b'{"cells": []}',
    "dummy/plain/1.0.0/dummy_data.zip": zipped(**{"dummy_data/train.txt": NOTICE}),
}
FILES = {**OTHER_FILES, "data/train.txt": b"It rained. It snowed.", ".gitattributes": b"*.txt filter=lfs"}


@pytest.fixture
def repository(tmp_path):
    for name, content in FILES.items():
        path = tmp_path / "tales" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (tmp_path / "tales.zip").write_bytes(zipped(**FILES))
    return tmp_path / "tales"


@pytest.mark.parametrize("given_as", ["folder", "archive", "wildcard"])
def test_other_files_are_skipped_and_named(printed, repository, given_as):
    paths = {"folder": [repository], "archive": [f"{repository}.zip"], "wildcard": list(repository.glob("[!.]*"))}
    sentences, log = printed(*paths[given_as])
    assert sentences == ["It rained.", "It snowed."]
    assert [name for name in OTHER_FILES if name not in log] == []


def test_a_readme_is_read_if_it_is_named_alone_and_a_script_is_not(printed, repository):
    assert printed(repository / "README.md")[0]
    sentences, log = printed(repository / "tales.py")
    assert sentences == []
    assert "not read" in log


def test_a_repository_with_no_data_is_rejected(printed, repository):
    (repository / "data/train.txt").unlink()
    with pytest.raises(InputError, match=r"no data.*tales\.py"):
        printed(repository)
    with pytest.raises(InputError, match=r"no data.*tales\.py"):
        build(repository.parent / "store", "segment-books", set=[f"data.books={repository}"])


def test_a_pointer_to_a_file_that_was_not_downloaded_is_rejected(read):
    with pytest.raises(InputError, match=r"corpus .*Git LFS pointer"):
        read(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n")


@pytest.mark.slow
def test_a_run_names_them(repository, empty_store, in_process, caplog):
    events = []
    build(empty_store, "segment-books", set=[f"data.books={repository.parent}/tales*"], events=events)
    said = str(events) + caplog.text
    assert "tales/tales.py" in said
    assert "tales.zip:tales.py" in said
    assert "wrote 2 documents, 4 sentences" in said
