"""The data files of a user's scorer: those that an option names, and those beside its code that the code names.

A file that the scorer writes, such as a log, is no input. That is known only once it has run, so these files are in no
key. The manifest records them, and an artifact is stale once one differs.
"""

import os
import re
from pathlib import Path
from typing import Any

from common import files
from common.user_code import file_of, is_users
from flows.cache.store import Artifact, Store
from flows.cache.users_code import texts_in
from flows.stages.stage import Stage

# The name of a file that an option gives is this, and then the option's. Any other's is its path from the code.
OPTION = "options."
# Such a file shapes no score, and must not be copied.
_CREDENTIALS = re.compile(
    r"(?<![a-z])(?:env|netrc|pem|auth|(?:api)?keys?|token|secrets?|credentials?|password)(?![a-z])"
)


def data_files(stage: Stage) -> dict[str, str]:
    """Where each one is, by its name."""
    system = stage.settings.get("system", {})
    if not is_users(system.get("scorer", "")):
        return {}
    code = Path(file_of(system["scorer"])).expanduser().absolute()
    texts = (text.removeprefix("/") for text in sorted(texts_in(code)))
    named = {text: code.parent / text for text in texts if not text.endswith(".py") and ".." not in text}
    named |= {OPTION + key: Path(value) for key, value in system.get("options", {}).items() if isinstance(value, str)}
    return {
        name: os.path.abspath(path)
        for name, path in named.items()
        if os.path.isfile(path) and not _CREDENTIALS.search(f"{name} {path.name}".lower())
    }


def data_digests(stage: Stage, store: Store) -> dict[str, str]:
    paths = data_files(stage)
    described: dict[str, Any] = store.digests.describe({path: files.info(path) for path in paths.values()})
    return {name: described[path]["digest"] for name, path in paths.items()}


def changed_data_files(artifact: Artifact, stage: Stage, store: Store) -> list[str]:
    recorded = artifact.manifest.get("data_files", {})
    now = data_digests(stage, store) if recorded else {}
    return [name for name, digest in recorded.items() if now.get(name) != digest]


def keep_data_files(stage: Stage, store: Store, before: dict[str, str], folder: str) -> dict[str, str]:
    """The digests of those that the stage left unchanged. Those beside the code are copied beside the code's copy."""
    unchanged, paths = dict(sorted(before.items() & data_digests(stage, store).items())), data_files(stage)
    for name in unchanged:
        if not name.startswith(OPTION) and not files.exists(f"{folder}/{name}"):
            files.copy(paths[name], f"{folder}/{name}")
    return unchanged
