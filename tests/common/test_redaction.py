import pytest

from common.redaction import redact, redacted, remember_secrets


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hunter2@host/a",
        "https://me:ab/hunter2+x@host/a",
        "s3://bucket/a?X-Amz-Signature=hunter2",
        "systems.x.options.api_key=hunter2",
        "--set=systems.x.options.OPENAI_KEY=sk-hunter2",
        "systems.x.options.api_keys=['a', 'hunter2']",
        "https://host/?model=big&key=hunter2",
        "systems.x.options={url='http://hunter2@host', token = 'a hunter2'}",
        'systems.x.options={"client_secret": "hunter2"}',
        "--hf_token=hunter2",
    ],
)
def test_a_credential_is_hidden(text):
    assert "hunter2" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "network.max_tokens=64",
        "options.sort_key=length_v2",
        "options.api_key=env:MY_KEY",
        "https://host/?model=Llama-3.1-8B",
        "http://host/?model=big&v=2",
        "options.eos_token='</s>'",
        "http://host:80/m@main",
        "The secret: he knew?",
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text


def test_credentials_are_hidden_at_any_depth():
    options = {"urls": ["http://a:b@host"], "headers": {"Authorization": "Bearer x"}, "k": 3, "pad_token": "<pad>"}
    assert redacted(options) == options | {"urls": ["http://***@host"], "headers": {"Authorization": "***"}}


def test_a_known_secret_is_hidden_wherever_it_is_quoted():
    remember_secrets({"options": {"password": "open sesame 17", "url": "http://me:a1b2c3d4@host"}})
    assert redact("401: open sesame 17 and a1b2c3d4 were refused") == "401: *** and *** were refused"
