"""The public Python interface to systems by name. `model.api` loads a folder, and needs less installed."""

import logging
import os
from typing import Any

from flows import export
from flows.configuration.request import Request
from flows.finding import system_job
from model.api import StoryModel

__all__ = ["export_system", "load_system"]

_log = logging.getLogger("storycloze")


def load_system(name: str, *, run: str | None = None, trust_code: bool = False, **options: Any) -> StoryModel:
    """As `predict --system`. The options are the command's: data, preset, config, set, store and use."""
    return StoryModel.of_job(system_job(_request(options), name, run, trust_code, _log.info))


def export_system(name: str, folder: str | os.PathLike[str], *, run: str | None = None, **options: Any) -> None:
    """As `storycloze export`."""
    export.export_system(_request(options), name, os.fspath(folder), run, _log.warning)


def _request(options: dict[str, Any]) -> Request:
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, os.PathLike)}
    return Request(**(options | paths))
