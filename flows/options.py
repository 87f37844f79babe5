"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

_OPTIONS: dict[str, tuple[Any, Any, str, str]] = {
    "data": (
        str | None,
        None,
        "DIR",
        "A folder or URL with wikipedia/, books/, rocstories/ and cloze/. Default: the bundled sample.",
    ),
    "preset": (str, "demo", "NAME", "demo (minutes), cpu (an hour on two cores) or paper (for a GPU)."),
    "config": (str | None, None, "FILE", "A TOML file of settings, over the preset."),
    "set": (list[str], [], "KEY=VALUE", "One setting, over both, such as pairs.min_words=6."),
    "store": (str, "artifacts", "URL", "Where artifacts live: a folder or any fsspec URL."),
    "runner": (
        str | None,
        None,
        "NAME",
        "DirectRunner (default), DataflowRunner or DaskRunner. Other Beam options pass through.",
    ),
    "image": (str | None, None, "NAME", "Train in this Docker image."),
    "force": (list[str], [], "STAGE", "Run this stage again although it is cached."),
    "only": (bool, False, "", "Refuse to build anything upstream of the named stages."),
    "use": (list[str], [], "STAGE=URL", "Take that artifact as the stage's output."),
}


def with_request(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the shared options, and hands them to it as its first argument, a Request."""
    shared = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, typer.Option(f"--{name}", metavar=metavar or None, help=text)],
        )
        for name, (kind, default, metavar, text) in _OPTIONS.items()
    ]

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        from flows.configuration.request import Request

        command(Request(**{name: arguments.pop(name) for name in _OPTIONS}), **arguments)

    own = list(signature(command).parameters.values())[1:]
    wrapper.__signature__ = signature(command).replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return wrapper
