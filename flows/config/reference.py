"""Generates the settings' documentation: `python -m flows.config.reference > docs/settings.md`."""

import json

from common.settings import Setting, settings_of
from flows.config.load import DEFAULT_PRESET, PRESETS, SAMPLE_PRESET, load_settings
from flows.config.schema import FIELDS, SECTIONS, TABLES, Settings

INTRODUCTION = """# Settings

This page is generated: `python -m flows.config.reference > docs/settings.md`.

A preset gives every setting a value. A TOML file passed with `--config FILE` overrides the preset, and
`--set section.name=value` overrides both. The columns `cpu` and `paper` show a value only where that preset differs
from `demo`. The preset `sample`, which is the default on the bundled sample, is `demo` with much shorter training.
A setting marked ° controls how or where work runs, so changing it does not rebuild any stage. If such a setting is a
path, a stage is still rebuilt when the content of the files changes.

`pretrain` and `finetune` train a network from scratch. `tune` fine-tunes a pretrained Hugging Face language model.
"""
OVERRIDES_ROW = (
    "| `set.section.name` | | Overrides a training or scoring setting, a filter's field or a corpus's weight, for this "
    "system only. |"
)


def reference() -> str:
    names = [DEFAULT_PRESET, *sorted({path.stem for path in PRESETS.glob("*.toml")} - {DEFAULT_PRESET, SAMPLE_PRESET})]
    presets = [load_settings(name, None, []) for name in names]
    lines = [INTRODUCTION]
    for table, kind in TABLES.items():
        lines += [f"## {table}.NAME\n", _table_row(["field", "default", "meaning"]), _separator(3)]
        for name, declared in settings_of(kind).items():
            lines.append(
                _table_row([_name_cell(name, declared), _value_cell(declared.default), _meaning_cell(declared)])
            )
        lines += [OVERRIDES_ROW, ""] if table == "systems" else [""]
    for section in SECTIONS:
        header = ["setting", *names, "meaning"]
        lines += [f"## {section}\n", _table_row(header), _separator(len(header))]
        lines += [_setting_line(key, presets) for key in FIELDS if key.partition(".")[0] == section]
        lines.append("")
    return "\n".join(lines)


def _setting_line(key: str, presets: list[Settings]) -> str:
    first, *others = (_value_cell(preset[key]) for preset in presets)
    meaning = _meaning_cell(FIELDS[key])
    return _table_row(
        [_name_cell(key, FIELDS[key]), first, *("" if other == first else other for other in others), meaning]
    )


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _separator(columns: int) -> str:
    return "|---" * columns + "|"


def _name_cell(key: str, declared: Setting) -> str:
    return f"`{key}` °" if declared.operational else f"`{key}`"


def _value_cell(value: object) -> str:
    return f"`{json.dumps(value)}`"


def _meaning_cell(declared: Setting) -> str:
    choices = ", ".join(f"`{choice}`" for choice in declared.choices)
    return f"{declared.doc} One of {choices}." if choices else declared.doc


if __name__ == "__main__":
    print(reference(), end="")
