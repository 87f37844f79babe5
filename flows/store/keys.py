"""A recipe is everything that determines a stage's output. The hash of the recipe is the stage's cache key."""

import re
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from common.versions import minor_version
from flows.config.load import built_in_settings
from flows.config.schema import Settings, is_operational, setting_for
from flows.store.code_digests import is_ours
from flows.store.digests import digest_of

KEY_LENGTH = 12
SHOWN_CHANGES = 4
CODE_CHANGED = "code changed"
_NOT_SET = "(not set)"
# A user's model folder is listed in `Recipe.libraries`, with a digest of this form in place of a version.
_FOLDER_DIGEST = re.compile("[0-9a-f]{12}")


class DataFile(TypedDict):
    # Used only in messages. It is not part of the key.
    name: str
    size: int
    digest: str


# The user's files by source: the name of a corpus or of a set of cases, `rocstories` or `vectors`.
DataFiles = dict[str, list[DataFile]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    settings: Settings = field(default_factory=dict)
    # The digest of each upstream artifact that the stage reads, or None if that artifact is not built yet.
    inputs: dict[str, str | None] = field(default_factory=dict)
    data: DataFiles = field(default_factory=dict)
    # The digest of each source file.
    code: dict[str, str] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        data = {source: sorted(file["digest"] for file in listed) for source, listed in self.data.items()}
        return digest_of(self.recipe_fields() | {"data": data, "libraries": _minor_versions(self.libraries)})[
            :KEY_LENGTH
        ]

    def recipe_fields(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(Recipe)}

    def user_changes(self, old: "Recipe") -> list[str]:
        """Describes how the settings, the user's files and the inputs differ from an earlier recipe's."""
        inputs = [
            _input_change(name, old, now)
            for name, _, now in _differences(old.inputs, self.inputs)
            if now or name not in self.inputs
        ]
        settings = _with_current_defaults(old.settings, self.settings)
        if "continued" in self.inputs:
            # With `continue_from`, the network's sizes come from that model, so the old size settings are ignored.
            settings = {key: value for key, value in settings.items() if key in self.settings}
        return [*changed_values(settings, self.settings), *self.file_changes(old), *inputs]

    def file_changes(self, old: "Recipe") -> list[str]:
        """Describes how the user's data, code and model folders differ."""
        others = [f"{name} changed" for name, _, _ in _differences(old._user_digests(), self._user_digests())]
        return [*_changed_files(old.data, self.data), *others]

    def code_changes(self, old: "Recipe") -> list[str]:
        """Describes how our code and the libraries differ."""
        user_owned = {*old._user_digests(), *self._user_digests()}
        libraries = _differences(_minor_versions(old.libraries), _minor_versions(self.libraries))
        code = _differences(old.code, self.code)
        return [
            *(
                f"{name}: {_value_text(was)} -> {_value_text(now)}"
                for name, was, now in libraries
                if name not in user_owned
            ),
            *(f"{CODE_CHANGED}: {name}" for name, _, _ in code if name not in user_owned),
        ]

    def _user_digests(self) -> dict[str, str]:
        code = {name: digest for name, digest in self.code.items() if not is_ours(name)}
        folders = {name: digest for name, digest in self.libraries.items() if _FOLDER_DIGEST.fullmatch(digest)}
        return code | folders


def _minor_versions(versions: dict[str, str]) -> dict[str, str]:
    return {name: minor_version(version) for name, version in versions.items()}


def _input_change(name: str, old: Recipe, digest: str | None) -> str:
    subject = "the model of continue_from" if name == "continued" else f"the output of {name}"
    if name not in old.inputs:
        return f"{subject} is new"
    return f"{subject} changed" if digest else f"{subject} is no longer used"


def _with_current_defaults(old: Settings, new: Settings) -> Settings:
    """Returns an older recipe's settings in a form that can be compared with `new`.

    Settings that were added since then get their defaults. Settings that are no longer in cache keys are dropped.
    """
    added = {key: built_in_settings().get(key, declared.default) for key in new if (declared := setting_for(key))}
    return added | {key: value for key, value in old.items() if not is_operational(key)}


def changed_values(old: Settings, new: Settings) -> list[str]:
    texts = ((key, _value_text(before), _value_text(now)) for key, before, now in _differences(old, new))
    return [f"{key}: {before} -> {now}" for key, before, now in texts if {before, now} != {_NOT_SET}]


def summary(changes: list[str], separator: str = "; ") -> str:
    more = [f"and {len(changes) - SHOWN_CHANGES} more"] if len(changes) > SHOWN_CHANGES else []
    return separator.join(changes[:SHOWN_CHANGES] + more)


def _value_text(value: Any) -> str:
    if value is None or value == "":
        return _NOT_SET
    return str(value).lower() if isinstance(value, bool) else str(value)


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    """Returns (name, old value, new value) for each difference. Values compare as JSON, so (1, 2) equals [1, 2]."""
    pairs = ((name, old.get(name), new.get(name)) for name in {**old, **new})
    return [(name, before, now) for name, before, now in pairs if before != now and digest_of(before) != digest_of(now)]


def _changed_files(old: DataFiles, new: DataFiles) -> list[str]:
    changes = []
    for source in {**old, **new}:
        before = {(file["name"], file["digest"]) for file in old.get(source, [])}
        now = {(file["name"], file["digest"]) for file in new.get(source, [])}
        renamed = {digest for _, digest in before - now} & {digest for _, digest in now - before}
        removed = {name for name, digest in before - now if digest not in renamed}
        added = {name for name, digest in now - before if digest not in renamed}
        changes += [f"{name} {'changed' if name in removed else 'is new'}" for name in sorted(added)]
        changes += [f"{name} is gone" for name in sorted(removed - added)]
    return changes
