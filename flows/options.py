"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from common.redaction import redact

_OPTIONS: dict[str, tuple[Any, Any, str, str]] = {
    "data": (
        str | None,
        None,
        "DIR",
        "A folder or URL with wikipedia/, books/, rocstories/ and cloze/. With no data at all, the bundled sample.",
    ),
    "preset": (
        str | None,
        None,
        "NAME",
        "demo (default; minutes), cpu (an hour on two cores) or paper (for a GPU).",
    ),
    "config": (list[str], [], "FILE", "A TOML file of settings, over the preset."),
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
    "name": (str | None, None, "NAME", "A name for the run, which --run finds and gc keeps."),
}
Command = Callable[..., None]


def with_request(*shown: str) -> Callable[[Command], Command]:
    """Gives a command the shared options, and hands them to it as its first argument, a Request.

    It accepts them all, so that one set of options serves every command. Its help lists those shown, if any are named.
    """

    def parameter(name: str, kind: Any, default: Any, metavar: str, text: str) -> Parameter:
        option = typer.Option(f"--{name}", metavar=metavar or None, help=text, hidden=name not in (shown or _OPTIONS))
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            from flows.configuration.request import Request

            options = {name: arguments.pop(name) for name in _OPTIONS}
            options["config"] = _last_config(options["config"])
            command(Request(**options), **arguments)

        _, *its_parameters = signature(command).parameters.values()
        parameters = [*its_parameters, *(parameter(name, *declared) for name, declared in _OPTIONS.items())]
        wrapper.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def _last_config(given: list[str]) -> str | None:
    """Other tools lay such files over each other, so a user may expect that."""
    if passed_over := ", ".join(map(redact, given[:-1])):
        typer.echo(f"Only the last --config is read, so these were not: {passed_over}", err=True)
    return given[-1] if given else None
