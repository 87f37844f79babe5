"""A request holds a run's options, from the command line or from the flow's parameters."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from difflib import get_close_matches
from itertools import product
from math import prod
from typing import Any

from common.errors import InputError
from common.redaction import redact, redacted, storable_options
from flows.config.load import load_settings
from flows.config.schema import Settings

DEFAULT_PRESET = "demo"
# Stands for the newest run wherever one is named.
LATEST = "latest"
MAX_NAME_LENGTH, MAX_SWEEP_RUNS = 100, 1000
# A comma within brackets or quotes belongs to its value.
_SWEPT_VALUE = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|"[^"]*"|'[^']*'|[^,])+""")
_NOT_FLAGS = ("stages", "beam_options", "in_sweep")
# These say where work runs, and not what it makes.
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
    # The run whose options lie beneath these, until `with_recorded_options` has merged them.
    from_run: str | None = None
    # Whether it is one of a sweep's runs. This is no option.
    in_sweep: bool = False

    def __post_init__(self) -> None:
        name = self.name
        if name == LATEST:
            raise InputError(f"--name {LATEST}: that word always means the newest run. Choose another name.")
        if name is not None and not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
            raise InputError(f"--name {name!r}: a run's name is one line of 1 to {MAX_NAME_LENGTH} characters.")

    @property
    def targets(self) -> list[str]:
        return list(self.stages or ["report"])

    @property
    def selects_artifacts(self) -> bool:
        """Returns whether any option says which artifacts are meant, and not only where work runs."""
        choosing = [assignment for assignment in self.set if not assignment.startswith(_COMPUTE_SECTIONS)]
        return bool(self.data or self.preset or self.config or self.use or choosing)

    def for_model(self) -> "Request":
        """Returns the options that choose a model: none, if all that they do is declare sets to score."""
        settings = self.settings()
        reads_cases = [key.startswith(("sets.", "cloze.")) and "hold_out" not in key for key in self.changes(settings)]
        if self.data or self.preset or self.use or not (reads_cases and all(reads_cases)):
            return self
        return replace(self, config=None, set=[f"compute.device={settings['compute.device']}"])

    def swept(self) -> list["Request"]:
        """Returns a named request for each combination of the values of `--sweep`, or else this one alone."""
        if not self.sweep:
            return [self]
        axes: dict[str, list[str]] = {}
        for text in self.sweep:
            key, _, listed = map(str.strip, text.partition("="))
            if key in axes or not (values := list(filter(None, map(str.strip, _SWEPT_VALUE.findall(listed))))):
                raise InputError(f"--sweep {text}: give each setting once, with its values, as --sweep KEY=A,B,C.")
            axes[key] = [f"{key}={value}" for value in dict.fromkeys(values)]
        if (count := prod(map(len, axes.values()))) > MAX_SWEEP_RUNS:
            raise InputError(f"--sweep gives {count:,} runs, and the limit is {MAX_SWEEP_RUNS:,}. Give fewer values.")
        requests = []
        for number, chosen in enumerate(product(*axes.values()), 1):
            name = ",".join(filter(None, [self.name, *chosen]))
            name = name if len(name) <= MAX_NAME_LENGTH else f"{(self.name or 'sweep')[:90]}-{number}"
            # A stage that is forced anew for each run would not be shared.
            force = self.force if number == 1 else ()
            requests.append(replace(self, set=[*self.set, *chosen], name=name, force=force, sweep=(), in_sweep=True))
        return requests

    def with_arguments(self, arguments: list[str]) -> "Request":
        """Adds a command's arguments: stage names, and from the first unknown option on, Beam's options."""
        split = next((i for i, argument in enumerate(arguments) if argument.startswith("-")), len(arguments))
        ours = [_flag(field.name) for field in fields(self) if field.name not in _NOT_FLAGS]
        ours.append("--untracked")
        for argument in arguments[split:]:
            option = argument.partition("=")[0]
            if option in ours:
                raise InputError(f"This command has no option {option}. See its --help.")
            if meant := get_close_matches(option, ours, 1, 0.8):
                raise InputError(f"There is no option {option}. Did you mean {meant[0]}?")
        return replace(self, stages=arguments[:split], beam_options=arguments[split:])

    def command_line(self, command: str) -> str:
        """Returns the equivalent command, without credentials."""
        words = ["storycloze", command, *self.stages]
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in _NOT_FLAGS or not value or value == option.default:
                continue
            if value is True:
                words.append(_flag(option.name))
            else:
                for item in [value] if isinstance(value, str) else value:
                    words += [_flag(option.name), item]
        return shlex.join(map(redact, [*words, *self.beam_options]))

    def used_urls(self) -> dict[str, str]:
        """Returns the URL of each stage's output that `--use` gives."""
        urls = {}
        for use in self.use:
            stage, _, url = use.partition("=")
            if not url:
                raise InputError(f"--use {use} gives no artifact. Write it as --use STAGE=URL.")
            urls[stage] = url
        return urls

    def changes(self, settings: Settings) -> Settings:
        """Returns the settings that differ from the preset's, without credentials, `beam` and `compute`."""
        changed = self._differences(settings)
        return {key: _storable(key, value) for key, value in changed.items() if not key.startswith(_COMPUTE_SECTIONS)}

    def compute_changes(self, settings: Settings) -> Settings:
        """Returns the settings of `beam` and `compute` that differ from the preset's, without credentials."""
        changed = self._differences(settings)
        return {key: redacted(value) for key, value in changed.items() if key.startswith(_COMPUTE_SECTIONS)}

    def _differences(self, settings: Settings) -> Settings:
        defaults = load_settings(self.preset or DEFAULT_PRESET, None, [])
        return {key: value for key, value in settings.items() if value != defaults.get(key)}

    def flow_parameters(self) -> dict[str, Any]:
        """Returns the flow's parameters without credentials, since Prefect stores them."""
        self.settings()  # It makes their secrets known.
        return redacted({name: value for name, value in asdict(self).items() if name != "in_sweep"})

    def settings(self) -> Settings:
        shorthands = {"beam.runner": self.runner, "compute.image": self.image}
        assignments = [*self.set, *(f"{key}={value}" for key, value in shorthands.items() if value)]
        settings = load_settings(self.preset or DEFAULT_PRESET, self.config, assignments)
        return settings | {"beam.options": (*settings["beam.options"], *self.beam_options)}


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _storable(key: str, value: Any) -> Any:
    """A class is built from its stored options, so those get no mask."""
    return storable_options(key.split(".")[1], value) if key.endswith(".options") else redacted(value)
