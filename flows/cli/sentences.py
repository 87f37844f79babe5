from typing import Annotated

from typer import Argument, Context, Option

from common.text import printable
from flows.cli import options
from flows.cli.options import log, request_from, show


def sentences(
    context: Context,
    files: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders, globs or URLs.")],
    out: Annotated[
        str | None, Option(metavar="DIR", help="Drop duplicate documents, and write Parquet to this new folder.")
    ] = None,
    corpus: Annotated[str | None, Option(metavar="NAME", help="Read them as this corpus's files are.")] = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
) -> None:
    """Print the clean sentences of books or dumps, one a line, or write them as Parquet."""
    request = request_from(context)
    if out:
        from flows.commands.clean_text import write_clean_text

        show(f"{write_clean_text(request, files, corpus, out, log):,} sentences: {out}")
        return
    from flows.commands.sentences import sentences_of

    for sentence in sentences_of(files, corpus, request.settings(), log):
        print(printable(sentence))
