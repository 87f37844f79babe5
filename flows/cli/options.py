"""The options that several commands share, and how commands print."""

import json
import sys
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from common.redaction import redact
from common.text import printable

if TYPE_CHECKING:
    from flows.config.request import Request

DEFAULT_STORE = "artifacts"
_DATA_HELP = "A folder or URL with wikipedia/, books/, rocstories/ and cloze/. With no data at all, the bundled sample."
_PRESET_HELP = "demo (default; minutes), cpu (an hour on two cores) or paper (for a GPU)."
_RUNNER_HELP = "DirectRunner (default), DataflowRunner or DaskRunner. Other Beam options pass through."

Stages = Annotated[list[str] | None, Argument(metavar="[STAGE]...", help="Default: report.", show_default=False)]
Data = Annotated[str | None, Option(metavar="DIR", help=_DATA_HELP)]
Preset = Annotated[str | None, Option(metavar="NAME", help=_PRESET_HELP)]
ConfigFile = Annotated[list[str] | None, Option(metavar="FILE", help="A TOML file of settings, over the preset.")]
Set = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="One setting, over both, such as pairs.min_words=6.")
]
StoreUrl = Annotated[str, Option(metavar="URL", help="Where artifacts live: a folder or any fsspec URL.")]
Use = Annotated[list[str] | None, Option(metavar="STAGE=URL", help="Take that artifact as the stage's output.")]
BeamRunner = Annotated[str | None, Option(metavar="NAME", help=_RUNNER_HELP)]
Image = Annotated[str | None, Option(metavar="NAME", help="Train in this Docker image.")]
Force = Annotated[list[str] | None, Option(metavar="STAGE", help="Run this stage again although it is cached.")]
Only = Annotated[bool, Option("--only", help="Refuse to build anything upstream of the named stages.")]
Name = Annotated[str | None, Option(metavar="NAME", help="A name for the run, which --run finds and gc keeps.")]
FromRun = Annotated[
    str | None,
    Option(
        metavar="NAME", help="Start from the options of this run: a name, an id or `latest`. Other options override."
    ),
]
Run = Annotated[str | None, Option("--run", metavar="NAME", help="A run's name or id, or `latest`.")]
Model = Annotated[str | None, Option(metavar="DIR", help="A model folder. Default: the main model of the run.")]
SystemName = Annotated[str | None, Option(metavar="NAME", help="A system, such as entailment, bow or hf:NAME.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Run the Python file in a model's folder.")]
Cases = Annotated[str, Argument(metavar="CASES", help="A file of cases, or the name of a declared set.")]
IdColumn = Annotated[str | None, Option(metavar="NAME", help="The column of a case's id.")]
StoryColumns = Annotated[list[str] | None, Option(metavar="NAME", help="A column of the story. Repeat it, in order.")]
EndingColumns = Annotated[
    list[str] | None, Option(metavar="NAME", help="The column of an ending, repeated; or the one with a list of them.")
]
AnswerColumn = Annotated[str | None, Option(metavar="NAME", help="The column of the answer.")]
Answers = Annotated[str | None, Option(metavar="FILE", help="The cases' answers, one on each line.")]
Rule = Annotated[str | None, Option(metavar="NAME", help="Such as sum or acc_norm. Default: each entry's own.")]
ChoiceBase = Annotated[
    int | None, Option(metavar="0|1", help="The first ending's number, where a file of predictions does not show it.")
]
Html = Annotated[str | None, Option(metavar="FILE", help="Also write the report's page.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def request_from(context: typer.Context) -> "Request":
    """Builds a request from those of a command's options that have the names of its fields."""
    from flows.config.request import Request

    given = {part.name: context.params[part.name] for part in fields(Request) if part.name in context.params}
    *ignored, given["config"] = given.get("config") or [None]
    if ignored:  # Other tools merge such files, so a user may expect that.
        log(f"Only the last --config is read, so these were not: {', '.join(ignored)}")
    arguments = list(given.pop("stages", None) or [])
    return Request(**{name: value for name, value in given.items() if value is not None}).with_arguments(arguments)


def run_request(context: typer.Context) -> "Request":
    """Builds the request of a command that has `--from-run`. The command continues in that run's directory."""
    from flows.resolve.from_run import with_recorded_options

    return context.with_resource(with_recorded_options(request_from(context), log))


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def log(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr)
