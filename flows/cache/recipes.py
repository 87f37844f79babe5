"""A recipe is all that shapes a stage's output. Its digest is the stage's key."""

import re
from dataclasses import asdict, dataclass, fields
from typing import Any

from common.identity import minor_version
from flows.cache.code import is_ours
from flows.cache.digests import digest_of
from flows.configuration.sections import is_operational, setting_for
from flows.configuration.settings import built_in_settings

KEY_LENGTH = 12
SHOWN_CHANGES = 4
# What stands among the libraries in place of a model folder's version.
_FOLDER_DIGEST = re.compile("[0-9a-f]{12}")
# Defaults of earlier releases that shape no result, and so need not keep their work from being adopted.
_FORMER_DEFAULTS = {"evaluate.explained": 2000}


def _minor(versions: dict[str, str]) -> dict[str, str]:
    return {name: minor_version(version) for name, version in versions.items()}


@dataclass(frozen=True)
class Recipe:
    settings: dict[str, Any]
    # The digest of each needed artifact's content. None while that artifact is still to be built.
    inputs: dict[str, str | None]
    # The name, size and digest of each role's raw files. Names are for messages, and no part of the key.
    data: dict[str, list[dict[str, Any]]]
    code: dict[str, str]
    libraries: dict[str, str]

    @classmethod
    def of(cls, manifest: dict[str, Any]) -> "Recipe":
        return cls(*(manifest[field.name] for field in fields(cls)))

    @property
    def key(self) -> str:
        data = {role: sorted(file["digest"] for file in found) for role, found in self.data.items()}
        return digest_of({**asdict(self), "data": data, "libraries": _minor(self.libraries)})[:KEY_LENGTH]

    def wanted_changes(self, old: "Recipe") -> list[str]:
        """How all that the user gives differs from an earlier recipe's."""
        inputs = [
            _input_change(name, old, now)
            for name, _, now in _differences(old.inputs, self.inputs)
            if now or name not in self.inputs
        ]
        settings = _as_of_today(old.settings, self.settings)
        if "continued" in self.inputs:  # That model brings its own sizes.
            settings = {key: value for key, value in settings.items() if key in self.settings}
        return [*changed_values(settings, self.settings), *self.file_changes(old), *inputs]

    def file_changes(self, old: "Recipe") -> list[str]:
        """Of the user's data, code and model folders."""
        before, now = (recipe._users_digests() for recipe in (old, self))
        others = [f"{name} changed" for name, _, _ in _differences(before, now)]
        return [*_changed_files(old.data, self.data), *others]

    def incidental_changes(self, old: "Recipe") -> list[str]:
        """How our code and the libraries differ."""
        users = {*old._users_digests(), *self._users_digests()}
        libraries = _differences(_minor(old.libraries), _minor(self.libraries))
        return [
            *(f"{name}: {before} -> {now}" for name, before, now in libraries if name not in users),
            *(f"code changed: {name}" for name, _, _ in _differences(old.code, self.code) if name not in users),
        ]

    def _users_digests(self) -> dict[str, str]:
        code = {name: digest for name, digest in self.code.items() if not is_ours(name)}
        folders = {name: digest for name, digest in self.libraries.items() if _FOLDER_DIGEST.fullmatch(digest)}
        return code | folders


def _input_change(name: str, old: Recipe, digest: str | None) -> str:
    subject = "the model of continue_from" if name == "continued" else f"the output of {name}"
    if name not in old.inputs:
        return f"{subject} is new"
    return f"{subject} changed" if digest else f"{subject} is no longer used"


def _as_of_today(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Another release's settings, less those that have left the key, and with the defaults of those added since."""
    added = {key: built_in_settings().get(key, declared.default) for key in new if (declared := setting_for(key))}
    outdated = {key for key, former in _FORMER_DEFAULTS.items() if old.get(key) == former != new.get(key)}
    return added | {key: value for key, value in old.items() if not is_operational(key) and key not in outdated}


def changed_values(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [f"{key}: {_shown(before)} -> {_shown(now)}" for key, before, now in _differences(old, new)]


def summary(changes: list[str], separator: str = "; ") -> str:
    more = [f"and {len(changes) - SHOWN_CHANGES} more"] if len(changes) > SHOWN_CHANGES else []
    return separator.join(changes[:SHOWN_CHANGES] + more)


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    """By digest, since a list of settings comes back from a manifest as another type."""
    pairs = ((name, old.get(name), new.get(name)) for name in {**old, **new})
    return [(name, before, now) for name, before, now in pairs if before != now and digest_of(before) != digest_of(now)]


def _changed_files(old: dict[str, list[dict[str, Any]]], new: dict[str, list[dict[str, Any]]]) -> list[str]:
    changes = []
    for role in {**old, **new}:
        before, now = ({(file["name"], file["digest"]) for file in data.get(role, [])} for data in (old, new))
        moved = {digest for _, digest in before - now} & {digest for _, digest in now - before}
        gone, added = ({name for name, digest in some if digest not in moved} for some in (before - now, now - before))
        changes += [f"{name} {'changed' if name in gone else 'is new'}" for name in sorted(added)]
        changes += [f"{name} is gone" for name in sorted(gone - added)]
    return changes
