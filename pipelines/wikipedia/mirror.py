"""An HTTP client for a mirror of Wikimedia's dumps. It makes one request at a time, and retries temporary failures."""

import http.client
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from common.errors import InputError, StageError
from common.versions import library_version

Result = TypeVar("Result")

RETRY_SECONDS = (1, 2, 5, 15, 60)
TIMEOUT_SECONDS = 60
NETWORK_ERRORS = (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError)
_UNSUPPORTED_METHOD_STATUSES = (http.HTTPStatus.METHOD_NOT_ALLOWED, http.HTTPStatus.NOT_IMPLEMENTED)


@dataclass(frozen=True)
class Mirror:
    url: str
    # Sent in the User-Agent header. Wikimedia rejects unidentified clients, and asks for contact details.
    contact: str = ""

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise InputError("--mirror must be an http:// or https:// URL.")
        if not (self.contact.isascii() and self.contact.isprintable()):
            raise InputError("--contact must be an e-mail address or a URL, in ASCII and on one line.")

    def url_of(self, path: str) -> str:
        return f"{self.url.rstrip('/')}/{path}"

    def open(self, path: str, start: int = 0, method: str = "GET") -> Any:
        about = "; ".join(filter(None, [self.contact, "downloads article dumps for NLP research"]))
        headers = {"User-Agent": f"storycloze/{library_version('storycloze')} ({about})"}
        if start:
            headers["Range"] = f"bytes={start}-"
        request = urllib.request.Request(self.url_of(path), headers=headers, method=method)
        return urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)

    def read(self, path: str) -> str:
        return self.with_retries(path, lambda: self.open(path).read()).decode(errors="replace")

    def size_of(self, path: str) -> int:
        def content_length() -> str | None:
            try:
                response = self.open(path, method="HEAD")
            except urllib.error.HTTPError as error:
                if error.code not in _UNSUPPORTED_METHOD_STATUSES:
                    raise
                response = self.open(path)
            with response:
                return response.headers["Content-Length"]

        if not (length := self.with_retries(path, content_length)):
            raise StageError(f"The server did not report the size of {self.url_of(path)}. Choose another --mirror.")
        return int(length)

    def with_retries(self, path: str, attempt: Callable[[], Result]) -> Result:
        """Calls `attempt`, and retries after temporary failures. Raises FileNotFoundError for HTTP status 404."""
        retrying = Retrying(
            retry=retry_if_exception(_is_retryable),
            stop=stop_after_attempt(len(RETRY_SECONDS)),
            wait=_retry_delay,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except NETWORK_ERRORS as error:
            if getattr(error, "code", None) == http.HTTPStatus.NOT_FOUND:
                raise FileNotFoundError(f"{self.url_of(path)} was not found.") from None
            raise StageError(
                f"Cannot download {self.url_of(path)}: {error}. Run the same command again to resume."
            ) from None


def _is_retryable(error: BaseException) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code >= http.HTTPStatus.INTERNAL_SERVER_ERROR or error.code == http.HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(error, NETWORK_ERRORS)


def _retry_delay(state: RetryCallState) -> float:
    """Returns the seconds to wait before the next attempt. The server's Retry-After header takes precedence."""
    error = state.outcome and state.outcome.exception()
    retry_after = getattr(error, "headers", {}).get("Retry-After", "")
    return int(retry_after) if retry_after.isdecimal() else RETRY_SECONDS[state.attempt_number - 1]
