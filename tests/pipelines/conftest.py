import pytest

from flows.commands.sentences import sentences_of
from flows.config.request import Request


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
