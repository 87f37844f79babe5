"""The data files of a user's scorer: those that an option names, and those beside its code that the code names.

A file that the scorer writes, such as a log, is no input. That is known only once it has run, so these files are in no
key. The manifest records them, and an artifact is stale once one differs.
"""

import os
import re
from pathlib import Path

from common import files
from common.user_code import file_of, is_user_class
from flows.graph.stage import Stage, StageKind
from flows.store.artifact import Artifact
from flows.store.store import Store
from flows.store.user_files import string_constants

# The name of a file that an option gives is this, and then the option's. Any other's is its path from the code.
OPTION = "options."
# Such a file shapes no score, and must not be copied.
_CREDENTIALS = re.compile(
    r"(?<![a-z])(?:env|netrc|pem|auth|(?:api)?keys?|token|secrets?|credentials?|password)(?![a-z])"
)


def data_files(stage: Stage) -> dict[str, str]:
    """Returns the path of each data file, by its name."""
    if stage.kind is not StageKind.SCORING or not is_user_class(stage.system.scorer):
        return {}
    code = Path(file_of(stage.system.scorer)).expanduser().absolute()
    texts = (text.removeprefix("/") for text in sorted(string_constants(code)))
    named = {text: code.parent / text for text in texts if not text.endswith(".py") and ".." not in text}
    named |= {OPTION + key: Path(value) for key, value in stage.system.options.items() if isinstance(value, str)}
    return {
        name: os.path.abspath(path)
        for name, path in named.items()
        if os.path.isfile(path) and not _CREDENTIALS.search(f"{name} {path.name}".lower())
    }


def data_digests(stage: Stage, store: Store) -> dict[str, str]:
    paths = data_files(stage)
    described = store.digests.describe({path: files.info(path) for path in paths.values()})
    return {name: described[path]["digest"] for name, path in paths.items()}


def changed_data_files(artifact: Artifact, stage: Stage, store: Store) -> list[str]:
    recorded = artifact.manifest.data_files
    now = data_digests(stage, store) if recorded else {}
    return [name for name, digest in recorded.items() if now.get(name) != digest]


def keep_data_files(stage: Stage, store: Store, before: dict[str, str], folder: str) -> dict[str, str]:
    """Returns the digests of the files that the stage left unchanged, and copies those beside the code."""
    unchanged, paths = dict(sorted(before.items() & data_digests(stage, store).items())), data_files(stage)
    for name in unchanged:
        if not name.startswith(OPTION) and not files.exists(f"{folder}/{name}"):
            files.copy(paths[name], f"{folder}/{name}")
    return unchanged
