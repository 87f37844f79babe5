"""The options that several commands share, and the functions that commands print with."""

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

Stages = Annotated[
    list[str] | None,
    Argument(metavar="STAGE", help="The target stages, such as pretrain. Default: report.", show_default=False),
]
Data = Annotated[
    str | None,
    Option(
        metavar="DIR",
        help="The data folder or URL, which contains wikipedia/, books/, rocstories/ and cloze/. "
        "If no data is given, the bundled sample is used.",
    ),
]
Preset = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The base settings: sample (seconds), demo (minutes), cpu (an hour on two cores) or paper (needs a GPU). "
        "Default: demo on your own data, and sample on the bundled data.",
    ),
]
ConfigFile = Annotated[
    list[str] | None, Option(metavar="FILE", help="A TOML file of settings. Takes precedence over the preset.")
]
Set = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="Override one setting, such as pairs.min_words=6. Takes precedence over the preset and --config. "
        "Repeatable.",
    ),
]
StoreUrl = Annotated[str, Option(metavar="URL", help="The folder or fsspec URL that holds stage outputs and runs.")]
Use = Annotated[
    list[str] | None,
    Option(metavar="STAGE=URL", help="Use the folder at URL as the output of STAGE, and skip that stage."),
]
BeamRunner = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The Apache Beam runner for text processing: DirectRunner (the default), DataflowRunner or DaskRunner. "
        "Any option that this command does not recognise is passed on to Beam.",
    ),
]
Image = Annotated[str | None, Option(metavar="NAME", help="Run the training stages in this Docker image.")]
Force = Annotated[list[str] | None, Option(metavar="STAGE", help="Rebuild this stage even if it is cached.")]
Only = Annotated[
    bool,
    Option(
        "--only",
        help="Run only the named stages, and fail if an input is not cached. "
        "An evaluate stage may still fit its system and check for overlap between training and test text.",
    ),
]
Name = Annotated[
    str | None,
    Option(metavar="NAME", help="Name the run, so that later commands can select it and `gc` keeps its outputs."),
]
FromRun = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Reuse the options of an earlier run: a name, an id or `latest`. Options given now take precedence.",
    ),
]
Run = Annotated[str | None, Option("--run", metavar="NAME", help="The run to use: a name, an id or `latest`.")]
Model = Annotated[str | None, Option(metavar="DIR", help="The model folder to load. Default: the run's main model.")]
SystemName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The system (model or baseline) to use, such as entailment, bow, or hf:NAME for a Hugging Face model.",
    ),
]
TrustCode = Annotated[bool, Option("--trust-code", help="Allow Python code that is stored in a model folder to run.")]
CASES_HELP = "A file of cases (stories with candidate endings), or the name of an evaluation set, such as test."
Cases = Annotated[str, Argument(metavar="CASES", help=CASES_HELP)]
IdColumn = Annotated[str | None, Option(metavar="NAME", help="The column that contains the case ids.")]
StoryColumns = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A column that contains story text. Repeat the option for each column, in order."),
]
EndingColumns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A column that contains an ending. Repeat the option for each ending, "
        "or name one column that contains a list of endings.",
    ),
]
AnswerColumn = Annotated[str | None, Option(metavar="NAME", help="The column that contains the correct answers.")]
Answers = Annotated[
    str | None, Option(metavar="FILE", help="A file with the correct answers, one per line, in the order of the cases.")
]
Rule = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="How to score each ending, such as sum or acc_norm. "
        "By default, each system or prediction file uses its own default rule.",
    ),
]
ChoiceBase = Annotated[
    int | None,
    Option(
        metavar="0|1",
        help="Whether a prediction file numbers the endings from 0 or from 1. Used only if the file is ambiguous.",
    ),
]
Html = Annotated[str | None, Option(metavar="FILE", help="Also write the results to this file as an HTML page.")]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]


def request_from(context: typer.Context) -> "Request":
    """Builds a `Request`, filling each field from the command's option of the same name."""
    from flows.config.request import Request

    given = {part.name: context.params[part.name] for part in fields(Request) if part.name in context.params}
    config_files: list[Any] = given.get("config") or [None]
    given["config"] = config_files[-1]
    if ignored := config_files[:-1]:  # Warn, because other tools merge several config files.
        log(f"Only the last --config is read. These files were ignored: {', '.join(ignored)}")
    arguments = list(given.pop("stages", None) or [])
    return Request(**{name: value for name, value in given.items() if value is not None}).with_arguments(arguments)


def run_request(context: typer.Context) -> "Request":
    """Like `request_from`, but also applies `--from-run`, which changes to the earlier run's working directory."""
    from flows.resolve.from_run import with_recorded_options

    return context.with_resource(with_recorded_options(request_from(context), log))


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def log(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr)
