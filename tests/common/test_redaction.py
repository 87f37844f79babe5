import pytest

from common.redaction import redact, redacted


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hunter2@host/a",
        "https://me:ab/hunter2+x@host/a",
        "s3://bucket/a?X-Amz-Signature=hunter2",
        "systems.x.options.api_key=hunter2",
        "systems.x.options.password = two words hunter2",
        "systems.x.options={url='http://hunter2@host', token = 'a hunter2'}",
        'systems.x.options={"client_secret": "hunter2"}',
        "--hf_token=hunter2",
    ],
)
def test_a_credential_is_hidden(text):
    assert "hunter2" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text", ["network.max_tokens=64", "options.eos_token='</s>'", "http://host:80/m@main", "The secret: he knew?"]
)
def test_other_text_stays(text):
    assert redact(text) == text


def test_credentials_are_hidden_at_any_depth():
    options = {"urls": ["http://a:b@host"], "headers": {"Authorization": "Bearer x"}, "k": 3, "pad_token": "<pad>"}
    assert redacted(options) == options | {"urls": ["http://***@host"], "headers": {"Authorization": "***"}}
