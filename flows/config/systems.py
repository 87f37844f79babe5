"""The table of systems: `systems.NAME.FIELD` declares a system, and `systems.NAME.set.KEY` overrides a setting.

A system is a model or baseline that scores story endings. With `like`, a system inherits from another system.
"""

from dataclasses import dataclass, field, replace

from common.errors import InputError
from common.tables import TEXTS
from common.user_code import is_user_class
from flows.config.load import built_in_settings, nearest
from flows.config.schema import (
    OVERRIDE_KEY,
    ROW_KEY,
    SECTIONS,
    Settings,
    SystemSettings,
    corpora_of,
    is_operational,
    setting_for,
)
from model.evaluation.registry import SCORERS

# The main model: a hierarchical LSTM.
MAIN = "hlstm"
# The baseline that sees only the endings. The report also scores each system on the cases that `bow` gets wrong.
ENDING_ONLY = "bow"
# A row with none of these fields is treated as a mistyped system name.
DECLARING_FIELDS = {"about", "like", "members", "scorer"}
_DESCRIPTION_FIELDS = {"about", "published", "differs"}
NEURAL_DEFAULTS = {"scorer": "neural", "needs": ("finetune",), "reads": ("evaluate", "compute")}
ENSEMBLE_DEFAULTS = {"scorer": "ensemble", "reads": ("compute",)}
_PRETRAINING_SECTIONS = {"corpora", "filters", "segment", "stories", "pairs", "bpe", "network", "pretrain"}
# By training stage, the sections of settings that affect its model.
SECTIONS_AFFECTING = {"pretrain": _PRETRAINING_SECTIONS, "finetune": _PRETRAINING_SECTIONS | {"finetune"}}


@dataclass(frozen=True)
class SystemDefinition:
    name: str
    declared: SystemSettings
    # All the settings, with this system's overrides applied.
    settings: Settings

    @property
    def members(self) -> dict[str, float]:
        """Returns the weights of an ensemble's members. A weight of 0 removes a member, such as an inherited one."""
        return {name: weight for name, weight in self.declared.members.items() if weight}


@dataclass(frozen=True)
class _SystemRow:
    fields: Settings = field(default_factory=dict)
    overrides: Settings = field(default_factory=dict)


def systems_in(settings: Settings) -> dict[str, SystemDefinition]:
    """Returns every system that the settings declare, by name, with `like` and overrides resolved."""
    rows: dict[str, _SystemRow] = {}
    for key, value in settings.items():
        if override := OVERRIDE_KEY.fullmatch(key):
            rows.setdefault(override["row"], _SystemRow()).overrides[override["key"]] = value
        elif (match := ROW_KEY.fullmatch(key)) and match["table"] == "systems":
            rows.setdefault(match["row"], _SystemRow()).fields[match["field"]] = value
    _check_rows(rows, corpora=list(corpora_of(settings)))
    _drop_displaced_ensembles(rows)
    shared = {key: value for key, value in settings.items() if not key.startswith("systems.")}
    systems = {}
    for name in rows:
        row = _inherited(name, rows)
        declared = _declaration(name, row.fields)
        if declared.members:
            _check_ensemble_row(name, row)
            declared = replace(declared, about=_ensemble_description(declared))
        systems[name] = SystemDefinition(name, declared, _settings_for(declared, row.overrides, shared))
    for system in systems.values():
        if system.declared.scorer == ENSEMBLE_DEFAULTS["scorer"]:
            _check_members(system, systems)
    return systems


def _drop_displaced_ensembles(rows: dict[str, _SystemRow]) -> None:
    """Drops a built-in ensemble if the user has declared another system under its name, or under a member's name."""
    for name, row in list(rows.items()):
        members = row.fields.get("members")
        if not members or members != built_in_settings().get(f"systems.{name}.members"):
            continue
        if row.fields.keys() & {"like", "scorer"}:
            del row.fields["members"]
        elif any("scorer" in rows[member].fields for member in members):
            del rows[name]


def _ensemble_description(declared: SystemSettings) -> str:
    terms = " + ".join(f"{weight} × {name}" for name, weight in declared.members.items() if weight)
    return ". ".join(filter(None, [f"An ensemble, whose score is {terms}", declared.about]))


def _check_ensemble_row(name: str, row: _SystemRow) -> None:
    allowed = _DESCRIPTION_FIELDS | {"like", "members", "sets"}
    if rejected := sorted({*row.fields, *(f"set.{key}" for key in row.overrides)} - allowed):
        raise InputError(
            f"systems.{name} is an ensemble, so it cannot set `{rejected[0]}`, or inherit it through `like`. "
            "Set it for a member instead."
        )


def _check_members(ensemble: SystemDefinition, systems: dict[str, SystemDefinition]) -> None:
    key = f"systems.{ensemble.name}.members"
    for name, weight in ensemble.declared.members.items():
        if name not in systems:
            raise InputError(f"{key}: there is no system {name!r}. Did you mean {nearest(name, systems)}?")
        if type(weight) not in (int, float):
            raise InputError(f"{key}.{name} must be a number, not {weight!r}.")
        member = systems[name].declared
        if member.scorer != NEURAL_DEFAULTS["scorer"] or "finetune" not in member.needs:
            raise InputError(
                f"{key}: {name} cannot be a member. A member must be one network that storycloze trains, such as hlstm."
            )
    if not ensemble.members:
        raise InputError(f"{key} needs at least one member with a weight other than 0.")


def _check_rows(rows: dict[str, _SystemRow], corpora: list[str]) -> None:
    declared = [name for name, row in rows.items() if row.fields.keys() & DECLARING_FIELDS]
    for name, row in rows.items():
        if name not in declared:
            raise InputError(
                f"There is no system {name!r}. Did you mean {nearest(name, declared)}? "
                f"To declare a new one, set systems.{name}.about."
            )
        for corpus in (key.split(".")[1] for key in row.overrides if key.startswith("corpora.")):
            if corpus not in corpora:
                raise InputError(
                    f"systems.{name}: there is no corpus {corpus!r}. Did you mean {nearest(corpus, corpora)}?"
                )
    allowed_for_main = _DESCRIPTION_FIELDS | {"files", "libraries", "sets"}
    if rejected := sorted({*rows[MAIN].fields, *rows[MAIN].overrides} - allowed_for_main):
        raise InputError(
            f"systems.{MAIN} cannot have its own {rejected[0]}: the main model uses the top-level settings. "
            "Change those, or declare a variant under another name."
        )


def _inherited(name: str, rows: dict[str, _SystemRow], children: tuple[str, ...] = ()) -> _SystemRow:
    row = rows[name]
    if not (parent_name := row.fields.get("like")):
        return row
    if parent_name not in rows or parent_name in (name, *children):
        hint = "That makes a cycle." if parent_name in rows else f"Did you mean {nearest(parent_name, rows)}?"
        raise InputError(f"systems.{name}.like cannot be {parent_name!r}. {hint}")
    parent = _inherited(parent_name, rows, (name, *children))
    not_inherited = set(_DESCRIPTION_FIELDS)
    if "scorer" in row.fields:  # These fields are specific to the parent's scorer, which this row replaces.
        not_inherited |= {"options", "fitted_on"}
    fields = {key: value for key, value in parent.fields.items() if key not in not_inherited}
    return _SystemRow(_merged(fields, row.fields), _merged(parent.overrides, row.overrides))


def _merged(base: Settings, changes: Settings) -> Settings:
    """Returns `base` updated with `changes`. A dict value, such as `options`, is merged instead of replaced."""
    merged = {key: base[key] | value for key, value in changes.items() if key in base and isinstance(value, dict)}
    return base | changes | merged


def _declaration(name: str, fields: Settings) -> SystemSettings:
    defaults = ENSEMBLE_DEFAULTS if "members" in fields else NEURAL_DEFAULTS
    declared = SystemSettings(**(fields if "scorer" in fields else defaults | fields))
    if declared.scorer not in SCORERS and not is_user_class(declared.scorer):
        raise InputError(
            f"systems.{name}.scorer: there is no scorer {declared.scorer!r}. Give it as file.py:Class, "
            f"or choose from {', '.join(SCORERS)}."
        )
    if unknown := [section for section in declared.reads if section not in SECTIONS]:
        raise InputError(
            f"systems.{name}.reads: there is no section {unknown[0]!r}. Choose from {', '.join(SECTIONS)}."
        )
    if declared.options and "scorer" not in fields:
        raise InputError(
            f"systems.{name}.options are for a scorer. For a network, use systems.{name}.set.network.options."
        )
    fitted_on = declared.fitted_on or ("validation" if declared.supervised else "")
    if fitted_on == "test":
        raise InputError(
            f"systems.{name}.fitted_on cannot be the test set, whose answers are reserved for the final evaluation. "
            "Choose another set."
        )
    if declared.supervised and fitted_on in TEXTS:
        raise InputError(f"systems.{name} is fitted on {fitted_on}, which has no answers. Leave out `supervised`.")
    return replace(declared, fitted_on=fitted_on, supervised=fitted_on not in ("", *TEXTS))


def _settings_for(declared: SystemSettings, overrides: Settings, shared: Settings) -> Settings:
    base = dict(shared)
    if declared.independent:
        base |= {key: default.default for key in shared if _is_model_setting(key) and (default := setting_for(key))}
    if "network.architecture" in overrides:  # The main network's options do not apply to another architecture.
        base["network.options"] = {}
    # `continue_from` names a model trained with the main model's settings. Clear it if this system's settings differ.
    changed_sections = {key.partition(".")[0] for key in overrides}
    for stage, sections in SECTIONS_AFFECTING.items():
        if declared.independent or changed_sections & sections:
            base[f"{stage}.continue_from"] = ""
    return _merged(base, overrides)


def _is_model_setting(key: str) -> bool:
    """Returns whether `independent` resets this setting to its default.

    It keeps operational settings, and those that all systems share: the files, the filters, the cases and the tagger.
    """
    if key.startswith("corpora."):
        return key.endswith(".weight")
    return not key.startswith(("cloze.", "filters.", "sets.", "tagger.")) and not is_operational(key)
