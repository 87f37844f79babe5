import pytest

from pipelines.preview import sentences_in


@pytest.fixture
def read(tmp_path):
    """The sentences of a file with this content. Its name says nothing."""

    def read(content, funnel=None):
        path = tmp_path / "corpus"
        size = path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(sentences_in(str(path), size, funnel=funnel))

    return read
