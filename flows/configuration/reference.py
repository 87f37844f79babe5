"""The settings' documentation: `python -m flows.configuration.reference > docs/settings.md`."""

import json

from flows.configuration.sections import FIELDS, SECTIONS, SYSTEM_FIELDS
from flows.configuration.settings import PRESETS, load_settings

INTRODUCTION = """# Settings

This page is generated: `python -m flows.configuration.reference > docs/settings.md`.

A preset gives every setting a value. `--config FILE` (TOML) goes over it, and `--set section.name=value` over both.
The columns `cpu` and `paper` show only where those presets differ from `demo`. A setting marked ° says how or
where work runs, and is no part of a cache key.
"""
SYSTEMS = """## systems.NAME

| field | meaning |
|---|---|
| `set.section.name` | Its own value for a setting of how it is trained or scored. |"""


def reference() -> str:
    names = sorted((path.stem for path in PRESETS.glob("*.toml")), key=lambda name: (name != "demo", name))
    presets = [load_settings(name, None, []) for name in names]
    lines = [INTRODUCTION]
    for section in SECTIONS:
        lines += [f"## {section}\n", f"| setting | {' | '.join(names)} | meaning |", "|---" * (len(names) + 2) + "|"]
        for key, field in FIELDS.items():
            if key.partition(".")[0] == section:
                first, *others = (f"`{json.dumps(preset[key])}`" for preset in presets)
                choices = ", ".join(f"`{choice}`" for choice in field.metadata["choices"])
                cells = [
                    f"`{key}`" + " °" * field.metadata["operational"],
                    first,
                    *("" if other == first else other for other in others),
                    field.metadata["doc"] + f" One of {choices}." * bool(choices),
                ]
                lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    lines += [SYSTEMS, *(f"| `{name}` | {field.metadata['doc']} |" for name, field in SYSTEM_FIELDS.items()), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
