"""Loads one filter, and applies it to documents.

A document is a list of passages, and a passage is a list of consecutive sentences.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import groupby
from numbers import Real
from types import CoroutineType, GeneratorType, NoneType
from typing import Any

from common.errors import InputError
from common.options import map_options, resolve_secrets
from pipelines.filters.built_in import BUILT_IN_FILTERS, level_of
from pipelines.filters.project import Project
from pipelines.filters.user_file import UserFile
from pipelines.segmenting.documents import Passages
from pipelines.segmenting.shards import text_of
from pipelines.settings import FilterSettings

# An error message quotes at most this much of the text.
QUOTED_CHARACTERS = 300
# Results of these types are rejected, although `bool` accepts them. They indicate a mistake, such as a missing `return`
# or an attempt to edit the text.
_REJECTED_RESULT_TYPES = (NoneType, str, GeneratorType, CoroutineType)
_TRIAL_TEXT = "This sentence shows which files a filter reads."


class Filter:
    def __init__(
        self,
        name: str,
        declared: FilterSettings,
        function: Callable[..., Any],
        options: dict[str, Any],
        user_file: UserFile | None = None,
    ) -> None:
        self.name = name
        self.level = level_of(declared)
        self._declared = declared
        self._function = function
        self._options = resolve_secrets(options)
        self._user_file = user_file
        self._check_signature()

    def apply(self, passages: Passages) -> Passages:
        """Returns what the filter keeps. A passage is split wherever a sentence is dropped."""
        with self._running():
            if self.level == "document":
                return passages if self._keeps(text_of(passages)) else []
            kept = [list(run) for passage in passages for is_kept, run in groupby(passage, self._keeps) if is_kept]
        return passages if kept == passages else kept

    def reject_undeclared_files(self) -> None:
        """Tries the filter on one sentence, and raises only if it reads a file that remote workers lack."""
        with self._running(), suppress(InputError):
            self._keeps(_TRIAL_TEXT)

    def _running(self) -> AbstractContextManager[None]:
        return self._user_file.running() if self._user_file else nullcontext()

    def _keeps(self, text: str) -> bool:
        try:
            result = self._function(text, **self._options)
            if not isinstance(result, _REJECTED_RESULT_TYPES) and not _is_score(result):
                return bool(result)
        except (Exception, SystemExit) as error:
            if not self._user_file:
                raise
            raise self._user_file.failure(error, f"on {self._quoted(text)}") from None
        returned = str(result) if result is None or _is_score(result) else f"a {type(result).__name__}"
        raise InputError(
            f"The filter {self.name} ({self._declared.function}) returned {returned} for {self._quoted(text)}. "
            "Return True to keep the text, or False to drop it. For a regular expression's match, return bool(match)."
        )

    def _quoted(self, text: str) -> str:
        ellipsis = "..." if len(text) > QUOTED_CHARACTERS else ""
        return f'the {self.level} "{" ".join(text[:QUOTED_CHARACTERS].split())}{ellipsis}"'

    def _check_signature(self) -> None:
        try:
            signature = inspect.signature(self._function)
        except (TypeError, ValueError):  # A function in native code may have no signature.
            return
        try:
            signature.bind("text", **self._options)
        except TypeError as error:
            raise InputError(
                f"filters.{self.name}.options do not fit {self._declared.function}({', '.join(signature.parameters)}): "
                f"{error}. The function gets the text, and then each option as a keyword argument. "
                f"The options given are: {', '.join(self._options) or 'none'}."
            ) from None


def _is_score(result: object) -> bool:
    """Returns whether the result is a number other than 0 or 1, which suggests that a comparison was forgotten."""
    return isinstance(result, Real) and result not in (0, 1)


@contextmanager
def load_filter(
    name: str, declared: FilterSettings, path_options: dict[str, str], project: Project, root: str
) -> Iterator[Filter]:
    """Yields the filter, or raises if its function or options are wrong. `root` comes from `Project.restored`."""
    if declared.function in BUILT_IN_FILTERS:
        yield _built_in_filter(name, declared)
        return
    local_paths = {option: root + path for option, path in path_options.items()}
    options = map_options(declared.options, local_paths.get)
    with closing(UserFile(name, declared.function, project, root)) as user_file:
        yield Filter(name, declared, user_file.load(), options, user_file)


def _built_in_filter(name: str, declared: FilterSettings) -> Filter:
    built_in = BUILT_IN_FILTERS[declared.function]
    loaded = Filter(name, declared, built_in.function, declared.options)
    if built_in.check_options:
        try:
            built_in.check_options(**resolve_secrets(declared.options))
        except InputError as error:
            raise InputError(f"filters.{name}.options.{error}") from None
    return loaded
