"""Keeps credentials out of whatever is printed, logged or stored.

A secret is a value that the user declared as `env:NAME`, a value whose name clearly denotes a credential, or the
password in a URL. A value is never treated as a secret because of how it looks.
"""

import os
import re
from pathlib import PurePath
from typing import Any

from common.options import map_options, option_values, reference_for, variable_in, variables_in

MASK = "***"
# Matched against the end of a name. `sort_key`, `pad_token` and `max_tokens` are not credentials.
_CREDENTIAL_NAME = re.compile(
    r"(?:passw(?:or)?ds?|passphrase|pwd|secrets?|credentials?|authorization|cookies?|signature"
    r"|(?:api|access|secret|private|account|subscription|openai|anthropic)[_-]?key(?:s|[_-]?id)?"
    r"|(?:api|access|auth|bearer|hf|hub|github|refresh|security|session)[_-]?token"
    r"|(?<![\w-])(?:token|auth))$",
    re.IGNORECASE,
)
# These names denote a credential only in a URL's query, as in `?key=...`.
_CREDENTIAL_PARAMETERS = {"key", "sig", "jwt"}
_CREDENTIAL_SUFFIXES = {".env", ".key", ".p12", ".pem"}
# Matches `user:password@` in a URL. A password may contain a slash, but `:digits/`, as in `host:8080/`, is read as a
# port number.
_USER_INFO = re.compile(r"(?<=://)([^/\s]+|[^/\s:@]*:(?!\d*/)[^\s@]*)@")
_URL = re.compile(r"""://[^\s'"]+""")
_PARAMETER = re.compile(r"(?<=[?&])(?P<name>[\w.-]+)=(?P<value>[^&#]+)")
# An assignment in TOML, JSON, Python or a command-line argument.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<start>(?P<name>[\w-]{1,60}+)(?:["']\s*:|["']?\s*=)\s*)"""
    r"""(?P<value>"[^"\n]*"|'[^'\n]*'|\[[^\]\n]*\]|[^\s{,}&"']+)"""
)
# The minimum length of a remembered secret. Masking a shorter string everywhere would also mask ordinary text.
SHORTEST_KNOWN = 6
# The secrets in this process's settings. They are masked by value, because an error message may quote a secret without
# naming its option.
_known_secrets: set[str] = set()


def remember_secrets(settings: dict[str, Any]) -> None:
    """Registers the secrets in these settings, so that `redact` masks them wherever they appear."""
    secrets = [os.environ.get(variable, "") for variable in variables_in(settings)]
    for name, value in option_values(settings):
        secrets += _secrets_in(name, value)
    _known_secrets.update(secret for secret in secrets if len(secret) >= SHORTEST_KNOWN)


def redact(text: str) -> str:
    """Masks the known secrets, the credentials in any URLs, and the values of names such as `api_key`."""
    for secret in sorted(_known_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _USER_INFO.sub(f"{MASK}@", text)
    text = _URL.sub(lambda url: _PARAMETER.sub(_redacted_parameter, url[0]), text)
    return _ASSIGNMENT.sub(_redacted_assignment, text)


def redacted(value: Any) -> Any:
    """Applies `redact` to every string within lists and dictionaries. The result is for display only."""
    if isinstance(value, dict):
        return {redacted(name): MASK if _is_credential(name, item) else redacted(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        items = [redacted(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return redact(value) if isinstance(value, str) else value


def storable_options(system: str, options: dict[str, Any]) -> dict[str, Any]:
    """Replaces each credential with an `env:NAME` reference.

    A mask would not work here: when the stored options were loaded, the scorer would receive `***` as the credential.
    """
    return map_options(options, lambda name, value: reference_for(system, name) if _secrets_in(name, value) else value)


def is_credential_file(path: str, name: str, option: str = "") -> bool:
    """Returns whether a file clearly holds credentials, without reading it.

    Args:
        path: The file's full path. The file counts as a credential if an environment variable holds this path.
        name: The file's path relative to the user's project.
        option: The name of the option that points to the file, if any, such as `api_key_file`.
    """
    relative = PurePath(name)
    is_hidden = any(part.startswith(".") for part in relative.parts)
    words = [*relative.parent.parts, relative.stem, re.sub("_?(file|path)$", "", option)]
    has_credential_name = any(word.lower() == "key" or _CREDENTIAL_NAME.search(word) for word in words)
    return is_hidden or has_credential_name or relative.suffix in _CREDENTIAL_SUFFIXES or path in os.environ.values()


def _is_credential(name: Any, value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_credential(name, item) for item in value)
    if not value or type(value) not in (str, int) or variable_in(value):
        return False
    return bool(_CREDENTIAL_NAME.search(str(name)))


def _is_credential_parameter(parameter: re.Match[str]) -> bool:
    return parameter["name"].lower() in _CREDENTIAL_PARAMETERS or bool(_CREDENTIAL_NAME.search(parameter["name"]))


def _secrets_in(dotted_name: str, value: Any) -> list[str]:
    # Strip list indices, so that `api_keys.0` is checked as `api_keys`.
    if _is_credential(re.sub(r"(\.\d+)+$", "", dotted_name), value):
        return [str(value)]
    if not isinstance(value, str):
        return []
    passwords = [user_info.split(":", 1)[-1] for user_info in _USER_INFO.findall(value)]
    parameters = [parameter for url in _URL.findall(value) for parameter in _PARAMETER.finditer(url)]
    return passwords + [parameter["value"] for parameter in parameters if _is_credential_parameter(parameter)]


def _redacted_parameter(parameter: re.Match[str]) -> str:
    return f"{parameter['name']}={MASK}" if _is_credential_parameter(parameter) else parameter[0]


def _redacted_assignment(match: re.Match[str]) -> str:
    value = match["value"]
    if value.strip("\"'").startswith(MASK):
        return match[0]
    if _is_credential(match["name"], [item.strip(" \"'") for item in value.strip("[]").split(",")]):
        return match["start"] + (f'"{MASK}"' if value[0] in "\"'[" else MASK)
    # Search the value too, because it may itself be an assignment, as in `--set=api_key=...`.
    return match["start"] + (_ASSIGNMENT.sub(_redacted_assignment, value) if len(value) < 1000 else value)
