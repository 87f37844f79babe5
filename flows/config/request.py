"""A request holds a run's options, from the command line or from the flow's parameters."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from common.errors import InputError
from common.redaction import redact, redacted, storable_options
from flows.config.data_folder import default_preset
from flows.config.load import DEFAULT_PRESET, given_values, load_settings
from flows.config.schema import Settings, section_of
from model.settings import ComputeSettings
from pipelines.settings import BeamSettings

# The run name that always means the newest run.
LATEST = "latest"
MAX_NAME_LENGTH = 100
# A run of a sweep is named after its swept values. If that name would exceed MAX_NAME_LENGTH, the run is named
# PREFIX-NUMBER instead, with PREFIX cut to this length.
_NAME_PREFIX_LENGTH = 90
MAX_SWEEP_RUNS = 1000
# How similar an unknown option must be to one of ours to count as a typo, and not as an option for Beam.
_TYPO_SIMILARITY = 0.8
# Matches one value of `--sweep KEY=A,B,C`. A comma within brackets or quotes does not end the value.
_SWEPT_VALUE = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|"[^"]*"|'[^']*'|[^,])+""")
_FIELDS_WITHOUT_FLAG = ("stages", "beam_options", "in_sweep")
# These sections control where work runs, not what it produces.
_COMPUTE_SECTIONS = ("compute.", "beam.")


@dataclass(frozen=True, kw_only=True)
class Request:
    stages: Sequence[str] = ()
    data: str | None = None
    preset: str | None = None
    config: str | None = None
    set: Sequence[str] = ()
    store: str = "artifacts"
    runner: str | None = None
    force: Sequence[str] = ()
    only: bool = False
    use: Sequence[str] = ()
    beam_options: Sequence[str] = ()
    image: str | None = None
    name: str | None = None
    sweep: Sequence[str] = ()
    # An earlier run whose options serve as defaults. `with_recorded_options` merges them in, and clears this field.
    from_run: str | None = None
    # Whether this is one of a sweep's runs. It is not a command-line option.
    in_sweep: bool = False

    def __post_init__(self) -> None:
        name = self.name
        if name == LATEST:
            raise InputError(f"--name {LATEST}: that name always means the newest run. Choose another name.")
        if name is not None and not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
            raise InputError(f"--name {name!r}: a run's name is one line of 1 to {MAX_NAME_LENGTH} characters.")

    @property
    def targets(self) -> list[str]:
        return list(self.stages or ["report"])

    @cached_property
    def preset_name(self) -> str:
        """Returns `--preset` if it is given, and otherwise the default preset for the run's data."""
        given = dict(given_values(self.config, self.set))
        return self.preset or default_preset(self.data, self.used_urls().values(), given)

    @property
    def selects_artifacts(self) -> bool:
        """Returns whether any option can change which artifacts a run builds.

        `--data`, `--preset`, `--config`, `--use` and `--set` count. A `--set` of `compute.*` or `beam.*` does not,
        because those settings only control where work runs.
        """
        output_settings = [assignment for assignment in self.set if not assignment.startswith(_COMPUTE_SECTIONS)]
        return bool(self.data or self.preset or self.config or self.use or output_settings)

    def for_model(self) -> "Request":
        """Returns the request to use when looking up a trained model.

        An option such as `--set sets.mine.path=cases.csv` says which cases to score, not which model to use. If the
        request has only such options, the result drops `--config` and every `--set` except `compute.device`.
        """
        settings = self.settings()
        changed = self.changes(settings)
        only_declares_sets = changed and all(
            key.startswith(("sets.", "cloze.")) and "hold_out" not in key for key in changed
        )
        if self.data or self.preset or self.use or not only_declares_sets:
            return self
        device = section_of(settings, "compute", ComputeSettings).device
        return replace(self, config=None, set=[f"compute.device={device}"])

    def swept(self) -> list["Request"]:
        """Returns a named request for each combination of the `--sweep` values. Without `--sweep`, returns `[self]`."""
        if not self.sweep:
            return [self]
        axes: dict[str, list[str]] = {}
        for text in self.sweep:
            key, _, listed = map(str.strip, text.partition("="))
            values = [value.strip() for value in _SWEPT_VALUE.findall(listed) if value.strip()]
            if key in axes or not values:
                raise InputError(f"--sweep {text}: give each setting once, with its values, as --sweep KEY=A,B,C.")
            axes[key] = [f"{key}={value}" for value in dict.fromkeys(values)]
        if (count := prod(map(len, axes.values()))) > MAX_SWEEP_RUNS:
            raise InputError(f"--sweep gives {count:,} runs, and the limit is {MAX_SWEEP_RUNS:,}. Give fewer values.")
        requests = []
        for number, chosen in enumerate(product(*axes.values()), 1):
            name = ",".join(filter(None, [self.name, *chosen]))
            if len(name) > MAX_NAME_LENGTH:
                prefix = (self.name or "sweep")[:_NAME_PREFIX_LENGTH]
                name = f"{prefix}-{number}"
            # `--force` applies only to the first run, so that the later runs reuse the rebuilt output.
            force = self.force if number == 1 else ()
            requests.append(replace(self, set=[*self.set, *chosen], name=name, force=force, sweep=(), in_sweep=True))
        # Swept data paths can give the runs different default presets, which would confound the comparison.
        if len({request.preset_name for request in requests}) > 1:
            return [replace(request, preset=DEFAULT_PRESET) for request in requests]
        return requests

    def with_arguments(self, arguments: list[str]) -> "Request":
        """Splits leftover arguments, such as `pairs --num_workers=4`, into leading stage names and Beam options."""
        first_option = next((i for i, argument in enumerate(arguments) if argument.startswith("-")), len(arguments))
        known_flags = [_flag(field.name) for field in fields(self) if field.name not in _FIELDS_WITHOUT_FLAG]
        known_flags.append("--untracked")
        for argument in arguments[first_option:]:
            option = argument.partition("=")[0]
            if option in known_flags:
                raise InputError(f"This command has no option {option}. See its --help.")
            if meant := get_close_matches(option, known_flags, n=1, cutoff=_TYPO_SIMILARITY):
                raise InputError(f"There is no option {option}. Did you mean {meant[0]}?")
        return replace(self, stages=arguments[:first_option], beam_options=arguments[first_option:])

    def command_line(self, command: str) -> str:
        """Returns the equivalent command, without credentials."""
        words = ["storycloze", command, *self.stages]
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in _FIELDS_WITHOUT_FLAG or not value or value == option.default:
                continue
            if value is True:
                words.append(_flag(option.name))
            else:
                for item in [value] if isinstance(value, str) else value:
                    words += [_flag(option.name), item]
        return shlex.join(map(redact, [*words, *self.beam_options]))

    def used_urls(self) -> dict[str, str]:
        """Parses each `--use STAGE=URL`, and returns the URLs by stage."""
        urls = {}
        for use in self.use:
            stage, _, url = use.partition("=")
            if not url:
                raise InputError(f"--use {use} gives no artifact. Write it as --use STAGE=URL.")
            urls[stage] = url
        return urls

    def changes(self, settings: Settings) -> Settings:
        """Returns the settings that differ from the preset's, except `beam.*` and `compute.*`. Hides credentials."""
        changed = self._differences(settings)
        return {key: _storable(key, value) for key, value in changed.items() if not key.startswith(_COMPUTE_SECTIONS)}

    def compute_changes(self, settings: Settings) -> Settings:
        """Returns the `beam.*` and `compute.*` settings that differ from the preset's. Hides credentials."""
        changed = self._differences(settings)
        return {key: redacted(value) for key, value in changed.items() if key.startswith(_COMPUTE_SECTIONS)}

    def _differences(self, settings: Settings) -> Settings:
        defaults = load_settings(self.preset_name, None, [])
        return {key: value for key, value in settings.items() if value != defaults.get(key)}

    def flow_parameters(self) -> dict[str, Any]:
        """Returns the flow's parameters without credentials, since Prefect stores them."""
        self.settings()  # Loading the settings registers their secrets for redaction.
        return redacted({name: value for name, value in asdict(self).items() if name != "in_sweep"})

    def settings(self) -> Settings:
        """Loads and validates the settings that these options select."""
        shorthands = {"beam.runner": self.runner, "compute.image": self.image}
        assignments = [*self.set, *(f"{key}={value}" for key, value in shorthands.items() if value)]
        settings = load_settings(self.preset_name, self.config, assignments)
        beam = section_of(settings, "beam", BeamSettings)
        return settings | {"beam.options": (*beam.options, *self.beam_options)}


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _storable(key: str, value: Any) -> Any:
    """Returns a setting's value with its credentials hidden, so that it can be stored.

    A credential normally becomes `***`. In a setting such as `systems.mine.options`, it becomes `env:NAME`, a reference
    to an environment variable. Stored options are later passed to a class, which would take `***` for the real value.
    """
    return storable_options(key.split(".")[1], value) if key.endswith(".options") else redacted(value)
