"""What a user asks for, alike from the command line and as flow parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flows.configuration.settings import Settings, load_settings


@dataclass(frozen=True)
class Request:
    stages: Sequence[str] = ()
    data: str | None = None
    preset: str = "demo"
    config: str | None = None
    set: Sequence[str] = ()
    store: str = "artifacts"
    runner: str | None = None
    force: Sequence[str] = ()
    only: bool = False
    use: Sequence[str] = ()
    beam_options: Sequence[str] = ()

    @property
    def targets(self) -> list[str]:
        return list(self.stages or ["report"])

    def with_arguments(self, arguments: list[str]) -> "Request":
        """Stage names come first on a command line. From the first unknown option on, the rest is Beam's."""
        split = next((i for i, argument in enumerate(arguments) if argument.startswith("-")), len(arguments))
        return replace(self, stages=arguments[:split], beam_options=arguments[split:])

    def settings(self) -> Settings:
        runner = [f"beam.runner={self.runner}"] if self.runner else []
        settings = load_settings(self.preset, self.config, [*self.set, *runner])
        return settings | {"beam.options": (*settings["beam.options"], *self.beam_options)}
