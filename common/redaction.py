"""Hides credentials in whatever is printed, logged or stored."""

import re
from typing import Any

MASK = "***"
_SECRET_NAME = (
    r"(?:password|passwd|passphrase|secret|credentials?|authorization|(?:api|access|secret|private|account)[_-]?key"
    r"|(?:api|access|auth|bearer|hf|hub|refresh|session)[_-]?token|(?<![\w-])(?:token|auth))"
)
# A password may hold a slash, but a port is followed by one.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s]+|[^/\s:@]*:(?!\d*/)[^\s@]*)@")
_QUERY = re.compile(r"""(://[^\s?]+\?)[^\s'"]+""")
_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
# In TOML, JSON or Python; and then as a whole argument of a command, where a value needs no quotes.
_QUOTED_SECRET = re.compile(rf"""({_SECRET_NAME}(?:["']\s*:|["']?\s*=)\s*)(?:{_QUOTED})""", re.IGNORECASE)
_BARE_SECRET = re.compile(
    rf"""({_SECRET_NAME}=)(?!["'])\S+|^([\w.-]*?{_SECRET_NAME}\s*=\s*)(?![\s"']).+""", re.IGNORECASE
)


def redact(text: str) -> str:
    """Hides the passwords and queries of any URLs, and the values of names such as `api_key`."""
    text = _QUERY.sub(rf"\1{MASK}", _USER_INFO.sub(f"{MASK}@", text))
    return _BARE_SECRET.sub(rf"\1\2{MASK}", _QUOTED_SECRET.sub(rf'\1"{MASK}"', text))


def redacted(value: Any) -> Any:
    """The same for every text within lists and dictionaries."""
    if isinstance(value, dict):
        return {redacted(name): MASK if _is_secret(name, item) else redacted(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(redacted, value))
    return redact(value) if isinstance(value, str) else value


def has_redactions(value: Any) -> bool:
    return MASK in repr(value)


def _is_secret(name: Any, value: Any) -> bool:
    return bool(value and isinstance(value, str) and re.search(f"{_SECRET_NAME}$", str(name), re.IGNORECASE))
