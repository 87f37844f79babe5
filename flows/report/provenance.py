"""The version and the command that a page shows, so that its reader can repeat the run."""

import json
import platform
import shlex
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from common.versions import ROOT, library_version, versions_of
from flows.config.schema import Settings
from flows.store.keys import DataFile

PACKAGES = ("common", "model", "pipelines")


@dataclass(frozen=True)
class RunOptions:
    """The options of the run that asked for a report, without credentials."""

    stage: str
    data: str
    preset: str
    # The settings that differ from the preset's.
    changed: Settings
    # The `--use` options, and the artifacts that those and `continue_from` gave.
    used: list[str]
    external: list[DataFile]


def version() -> str:
    """Returns the version with the commit or the code's digests, since it stays the same over many commits."""
    code = ", ".join(f"{name} {digest}" for name, digest in versions_of(PACKAGES).items())
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
            code = f"commit {subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()}"
    return f"storycloze {library_version('storycloze')} ({code}), on Python {platform.python_version()}"


def command_to_repeat(run: RunOptions) -> str:
    """Returns a command that needs no settings file, without what cannot change a result, such as the store."""
    options = [("--data", run.data)] if run.data else []
    options.append(("--preset", run.preset))
    options += [("--set", f"{key}={as_typed(value)}") for key, value in run.changed.items()]
    options += [("--use", use) for use in run.used]
    return " \\\n  ".join([f"storycloze run {run.stage}", *map(shlex.join, options)])


def setting_rows(changed: Settings) -> list[dict[str, str]]:
    return [{"setting": key, "value": as_typed(value)} for key, value in changed.items()]


def as_typed(value: Any) -> str:
    """Formats a value as `--set` reads it."""
    is_bare = isinstance(value, str) and value == value.strip() and not value.startswith(("'", '"'))
    return value if is_bare else _toml(value)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
