import errno

import pytest

from common import files
from common.errors import InputError, TransientError, is_retryable
from common.redaction import redact
from common.text import normalize_text


@pytest.mark.parametrize("base", ["{tmp}/odd [name] *", "memory://files-test"])
def test_files_are_written_listed_and_removed(tmp_path, base):
    base = base.format(tmp=tmp_path)
    files.write_json(f"{base}/a/b.json", {"x": 1})
    files.write_bytes(f"{base}/ab", b"")
    assert list(files.listing(base)) == ["a/b.json", "ab"]
    assert files.read_json(f"{base}/a/b.json") == {"x": 1}
    files.remove(f"{base}/a")
    assert list(files.listing(base)) == ["ab"]


def test_an_unknown_protocol_is_bad_input():
    with pytest.raises(InputError, match="nosuch://x"):
        files.exists("nosuch://x")


def test_credentials_in_urls_are_hidden():
    assert redact("at https://me:p@ss@host/a?sig=1 now") == "at https://***@host/a?sig=*** now"


def test_only_errors_that_may_pass_are_passing():
    assert all(map(is_retryable, [ConnectionResetError(), TimeoutError(), OSError(errno.EIO, ""), TransientError()]))
    assert not any(map(is_retryable, [FileNotFoundError(), OSError(errno.ENOSPC, ""), InputError(), ValueError()]))


def test_plain_text():
    assert normalize_text("\ufeff “It’s\u00a0so\u00adft…”\r\n") == '"It\'s soft..."'
