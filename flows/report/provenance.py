"""What a page says so that its reader can repeat the run."""

import json
import platform
import shlex
import subprocess
from contextlib import suppress
from typing import Any

from common.identity import ROOT, identity, library_version

PACKAGES = ("common", "model", "pipelines")


def version() -> str:
    """A release's number stays the same over many commits, so the commit or the code's digests stand beside it."""
    code = ", ".join(f"{name} {digest}" for name, digest in identity(PACKAGES).items())
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
            code = f"commit {subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()}"
    return f"storycloze {library_version('storycloze')} ({code}), on Python {platform.python_version()}"


def command_to_repeat(run: dict[str, Any]) -> str:
    """It needs no settings file, and leaves out what cannot change a result, such as the store and the runner."""
    options = [("--data", run["data"])] if run["data"] else []
    options.append(("--preset", run["preset"]))
    options += [("--set", f"{key}={as_typed(value)}") for key, value in run["changed"].items()]
    options += [("--use", use) for use in run["used"]]
    return " \\\n  ".join([f"storycloze run {run['stage']}", *map(shlex.join, options)])


def setting_rows(changed: dict[str, Any]) -> list[dict[str, str]]:
    return [{"setting": key, "value": as_typed(value)} for key, value in changed.items()]


def as_typed(value: Any) -> str:
    """As `--set` reads it."""
    is_bare = isinstance(value, str) and value == value.strip() and not value.startswith(("'", '"'))
    return value if is_bare else _toml(value)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
