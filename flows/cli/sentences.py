from typing import Annotated

from typer import Argument, Context, Option

from common.text import printable
from flows.cli import options
from flows.cli.options import log, request_from


def sentences(
    context: Context,
    files: Annotated[list[str], Argument(metavar="FILE...")],
    corpus: Annotated[str | None, Option(metavar="NAME", help="Read them as this corpus's files are.")] = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
) -> None:
    """Print the sentences of corpus files. One a line, before any length filter."""
    from flows.engine.sentences import sentences_of

    for sentence in sentences_of(files, corpus, request_from(context).settings(), log):
        print(printable(sentence))
