"""The public Python interface to systems by name. `model.api` loads a folder, and needs less installed."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from common.errors import InputError
from common.redaction import redact
from common.text import printable
from flows.config.request import Request
from flows.engine import compare as comparing
from flows.engine import export
from flows.engine.find_system import system_config
from flows.report import comparison
from model.api import StoryModel

__all__ = ["compare", "export_system", "load_system"]

OPTIONS = ("data", "preset", "config", "set", "store", "use")


def load_system(
    name: str, *, device: str | None = None, run: str | None = None, trust_code: bool = False, **options: Any
) -> StoryModel:
    """Loads a system by its name, as `storycloze predict --system` does."""
    request = _request(options)
    if device:
        request = replace(request, set=[*request.set, f"compute.device={device}"])
    return StoryModel.from_config(system_config(request, name, run, trust_code, _warn))


def export_system(name: str, folder: str | os.PathLike[str], *, run: str | None = None, **options: Any) -> None:
    """Writes a system to a folder of its own, as `storycloze export` does."""
    export.export_system(_request(options), name, os.fspath(folder), run, _warn)


def compare(
    cases: str | os.PathLike[str],
    entries: Sequence[str | os.PathLike[str]],
    *,
    answers: str | os.PathLike[str] | None = None,
    rule: str | None = None,
    choice_base: int | None = None,
    html: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Returns what `storycloze compare --json` prints."""
    if isinstance(entries, str):
        raise InputError("Give the entries as a list, not as one string.")
    answers_url, page = (os.fspath(path) if path else None for path in (answers, html))
    given = [os.fspath(entry) for entry in entries]
    own = comparing.CompareOptions(answers_url, rule, choice_base, page, trust_code)
    outcomes = comparing.compare(_request(options), os.fspath(cases), given, own, _warn)
    return comparison.as_json(outcomes)


def _request(options: dict[str, Any]) -> Request:
    if unknown := sorted(options.keys() - set(OPTIONS)):
        raise InputError(f"There is no option {unknown[0]!r}. Choose from {', '.join(OPTIONS)}.")
    if any(isinstance(options.get(name), str) for name in ("set", "use")):
        raise InputError('Give `set` and `use` as lists, such as set=["nli.precision=float32"].')
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, os.PathLike)}
    return Request(**(options | paths))


def _warn(message: str) -> None:
    logging.getLogger("storycloze").warning(printable(redact(message)))
