"""Hides credentials in whatever is printed, logged or stored."""

import re
from collections.abc import Iterator
from typing import Any

MASK = "***"
# Matched against the end of an option's or a query parameter's name.
_SECRET_NAME = re.compile(
    r"(?:passw(?:or)?d|passphrase|pwd|secret|credential|authorization|cookie|signature"
    r"|(?:api|access|secret|private|account)[_-]?key|(?:api|access|auth|bearer|hf|refresh|session)[_-]?token"
    r"|(?<![\w-])(?:token|auth))s?$",
    re.IGNORECASE,
)
# `sort_key` and `pad_token` are no secrets, so with such a name the value must look like one.
_AMBIGUOUS_NAME = re.compile(r"(?:key|token|auth|sig|pass|code)s?$", re.IGNORECASE)
_LOOKS_SECRET = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=:-]{6,}|[\w.+/=:-]{20,}")
_HARMLESS_IN_QUERY = re.compile(r"[a-z._-]{0,12}|v?[\d.]{1,4}")
# A password may hold a slash, but a port is followed by one.
_USER_INFO = re.compile(r"(?<=://)([^/\s]+|[^/\s:@]*:(?!\d*/)[^\s@]*)@")
_QUERY = re.compile(r"""(://[^\s?]+\?)([^\s'"]+)""")
# In TOML, JSON or Python, or in a command's argument.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<start>(?P<name>[\w-]{1,60}+)(?:["']\s*:|["']?\s*=)\s*)"""
    r"""(?P<value>"[^"\n]*"|'[^'\n]*'|\[[^\]\n]*\]|[^\s{,}&"']+)"""
)
SHORTEST_KNOWN = 6
# Those in this process's settings, which an error's message may quote with no name beside them.
_known_secrets: set[str] = set()


def remember_secrets(value: Any) -> None:
    _known_secrets.update(secret for secret in _secrets_in(value) if len(secret) >= SHORTEST_KNOWN)


def redact(text: str) -> str:
    """Hides the passwords and signed queries of any URLs, and the values of names such as `api_key`."""
    for secret in sorted(_known_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _QUERY.sub(_redacted_query, _USER_INFO.sub(f"{MASK}@", text))
    return _ASSIGNMENT.sub(_redacted_assignment, text)


def redacted(value: Any) -> Any:
    """Applies `redact` to every string within lists and dictionaries."""
    if isinstance(value, dict):
        return {redacted(name): MASK if _is_secret(name, item) else redacted(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(redacted, value))
    return redact(value) if isinstance(value, str) else value


def has_redactions(value: Any) -> bool:
    return MASK in repr(value)


def _is_secret(name: Any, value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_secret(name, item) for item in value)
    if not value or type(value) not in (str, int):
        return False
    return bool(
        _SECRET_NAME.search(str(name)) or (_AMBIGUOUS_NAME.search(str(name)) and _LOOKS_SECRET.fullmatch(str(value)))
    )


def _secrets_in(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item, name)
    elif _is_secret(name, value):
        yield str(value)
    elif isinstance(value, str):
        yield from (user_info.split(":", 1)[-1] for user_info in _USER_INFO.findall(value))


def _redacted_query(match: re.Match[str]) -> str:
    """Masks a query's values, except those that are clearly no credential, such as `model=large`."""

    def shown(parameter: str) -> str:
        name, equals, value = parameter.partition("=")
        is_harmless = _HARMLESS_IN_QUERY.fullmatch(value) and not (
            _SECRET_NAME.search(name) or _AMBIGUOUS_NAME.search(name)
        )
        return (parameter if is_harmless else f"{name}={MASK}") if equals else MASK

    return match[1] + "&".join(map(shown, match[2].split("&")))


def _redacted_assignment(match: re.Match[str]) -> str:
    value = match["value"]
    if MASK in value.strip("\"'")[: len(MASK)]:
        return match[0]
    if _is_secret(match["name"], [item.strip(" \"'") for item in value.strip("[]").split(",")]):
        return match["start"] + (f'"{MASK}"' if value[0] in "\"'[" else MASK)
    # The value may itself be an assignment, as after `--set=`.
    return match["start"] + (_ASSIGNMENT.sub(_redacted_assignment, value) if len(value) < 1000 else value)
