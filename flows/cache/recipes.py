"""A recipe is all that shapes a stage's output. Its digest is the stage's key."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from common.identity import minor_version
from flows.cache.digests import digest_of

KEY_LENGTH = 12
SHOWN_CHANGES = 4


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
        """How the settings and inputs differ from an earlier recipe's."""
        settings = [
            f"{key}: {_shown(before)} -> {_shown(now)}"
            for key, before, now in _differences(old.settings, self.settings)
        ]
        inputs = [
            f"the output of {name} "
            + ("is new" if name not in old.inputs else "changed" if now else "is no longer used")
            for name, _, now in _differences(old.inputs, self.inputs)
            if now or name not in self.inputs
        ]
        return [*settings, *_changed_files(old.data, self.data), *inputs]

    def incidental_changes(self, old: "Recipe") -> list[str]:
        """How the code and libraries differ."""
        libraries = _differences(_minor(old.libraries), _minor(self.libraries))
        code = [f"code changed: {name}" for name, _, _ in _differences(old.code, self.code)]
        return [*(f"{name}: {before} -> {now}" for name, before, now in libraries), *code]


def summary(changes: list[str], separator: str = "; ") -> str:
    more = [f"and {len(changes) - SHOWN_CHANGES} more"] if len(changes) > SHOWN_CHANGES else []
    return separator.join(changes[:SHOWN_CHANGES] + more)


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(name, old.get(name), new.get(name)) for name in {**old, **new} if old.get(name) != new.get(name)]


def _changed_files(old: dict[str, list[dict[str, Any]]], new: dict[str, list[dict[str, Any]]]) -> list[str]:
    changes = []
    for role in {**old, **new}:
        before, now = ({(file["name"], file["digest"]) for file in data.get(role, [])} for data in (old, new))
        moved = {digest for _, digest in before - now} & {digest for _, digest in now - before}
        gone, added = ({name for name, digest in some if digest not in moved} for some in (before - now, now - before))
        changes += [f"{name} {'changed' if name in gone else 'is new'}" for name in sorted(added)]
        changes += [f"{name} is gone" for name in sorted(gone - added)]
    return changes
