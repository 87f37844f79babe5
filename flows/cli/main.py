"""The command line. Each command is a module that parses its options, calls the library and prints.

Commands import the library within their functions, so that --help is quick.
"""

import os
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from common.errors import InputError, as_expected_error
from common.gc_tuning import postpone_full_collections
from common.stopping import interrupt_on_stop
from flows.cli.options import log
from storycloze import __version__

# The command NAME is the function `NAME` in the module `flows.cli.NAME`.
COMMANDS = (
    "run status estimate adopt path inspect runs diff gc sentences predict compare audit export generate fetch serve"
).split()
# These commands pass unknown options on to Beam.
BEAM_COMMANDS = ("run", "status", "estimate", "adopt")
EXIT_TIMEOUT_SECONDS = 15

app = typer.Typer(
    help="Train a model on raw Wikipedia and books to choose a story's ending, and report its Story Cloze accuracy.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    command = getattr(import_module(f"flows.cli.{name}"), name)
    app.command(context_settings={"ignore_unknown_options": name in BEAM_COMMANDS})(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"storycloze {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    postpone_full_collections()
    interrupt_on_stop()
    os.environ.setdefault("DO_NOT_TRACK", "1")
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        app(prog_name="storycloze")
    except SystemExit as ended:
        _exit(int(ended.code or 0))
    except Exception as raised:
        if (error := as_expected_error(raised)) is None:
            raise
        log(f"error: {error}")
        _exit(2 if isinstance(error, InputError) else 1)


def _exit(status: int) -> NoReturn:
    """Exits, forcibly if shutdown takes too long. Prefect may otherwise retry an unreachable server for minutes."""
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    deadline = threading.Timer(EXIT_TIMEOUT_SECONDS, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    sys.exit(status)
