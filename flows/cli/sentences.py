from typing import Annotated

from typer import Argument, Context, Option

from common.plurals import counted
from common.text import printable
from flows.cli import options
from flows.cli.options import log, request_from, show

_OUT_HELP = "Instead of printing, drop duplicate documents and write the sentences as Parquet to this new folder."
_CORPUS_HELP = "Read the files with the settings in corpora.NAME."


def sentences(
    context: Context,
    files: Annotated[list[str], Argument(metavar="PATH...", help="The files, folders, globs or URLs to read.")],
    out: Annotated[str | None, Option(metavar="DIR", help=_OUT_HELP)] = None,
    corpus: Annotated[str | None, Option(metavar="NAME", help=_CORPUS_HELP)] = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
) -> None:
    """Extract clean sentences from books or Wikipedia dumps.

    Prints one sentence per line, or writes Parquet files with --out.
    """
    request = request_from(context)
    if out:
        from flows.commands.clean_text import write_clean_text

        show(f"{counted(write_clean_text(request, files, corpus, out, log), 'sentences')}: {out}")
        return
    from flows.commands.sentences import sentences_of

    for sentence in sentences_of(files, corpus, request.settings(), log):
        print(printable(sentence))
