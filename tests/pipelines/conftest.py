import pytest

from flows.commands.sentences import sentences_of
from flows.config.request import Request
from pipelines.preview import sentences_in


@pytest.fixture
def read(tmp_path):
    """The sentences of a file with this content. Its name says nothing."""

    def read(content, funnel=None):
        path = tmp_path / "corpus"
        size = path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(sentences_in(str(path), size, funnel=funnel))

    return read


@pytest.fixture
def printed():
    """The sentences that `storycloze sentences` prints, and its log."""

    def printed(*paths, set=(), corpus=None):
        log = []
        sentences = list(sentences_of(list(map(str, paths)), corpus, Request(set=set).settings(), log.append))
        return sentences, "\n".join(log)

    return printed


@pytest.fixture
def empty_store(tmp_path):
    return tmp_path / "store"
