from typing import Annotated

from typer import Argument, BadParameter, Option

from flows.cli.options import log, show

WIKIMEDIA = "https://dumps.wikimedia.org"
_DATA_HELP = "The folder to download into. Pass the same folder to `run --data`."
_DATE_HELP = "The date of the Wikipedia dump. Default: the newest complete dump."
_PARTS_HELP = "Download only the first N files of the Wikipedia dump."
_MIRROR_HELP = f"The site to download the Wikipedia dump from. Default: {WIKIMEDIA}"
_SOURCE_HELP = "The kind of Wikipedia dump: `exports` (published monthly; the default) or `dumps` (the older kind)."
_CONTACT_HELP = "Your e-mail address or URL, which is sent to Wikimedia with each request for the Wikipedia dump."


def fetch(
    corpus: Annotated[str, Argument(metavar="starter|wikipedia", help="The data to download.")],
    data: Annotated[str, Option(metavar="DIR", help=_DATA_HELP)] = "data",
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help=_DATE_HELP)] = None,
    parts: Annotated[int | None, Option(min=1, metavar="N", help=_PARTS_HELP)] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help=_MIRROR_HELP)] = None,
    source: Annotated[str | None, Option(metavar="KIND", help=_SOURCE_HELP)] = None,
    contact: Annotated[str, Option(envvar="STORYCLOZE_CONTACT", metavar="TEXT", help=_CONTACT_HELP)] = "",
) -> None:
    """Download the starter data or a Wikipedia dump.

    `starter` downloads everything that a first run needs, in at most 350 MB: Wikipedia articles, books, ROCStories,
    and the Story Cloze validation and test sets. `wikipedia` downloads a full dump of the English Wikipedia.

    To resume an interrupted download, run the same command again.
    """
    if corpus == "starter":
        from flows.commands.fetch.starter import fetch_starter

        if date or parts or mirror or source:
            raise BadParameter(
                "--date, --parts, --mirror and --source are for `fetch wikipedia` only. "
                "To download the starter data from a Hugging Face mirror, set HF_ENDPOINT."
            )
        fetch_starter(data, show)
    elif corpus == "wikipedia":
        from flows.commands.fetch.wikipedia import fetch_wikipedia, next_command
        from pipelines.wikipedia.mirror import Mirror

        for file in fetch_wikipedia(data, Mirror(mirror or WIKIMEDIA, contact), date, source, parts):
            print(file, flush=True)
        log(f"Next, add the stories and Story Cloze sets with `fetch starter` if needed, and run: {next_command(data)}")
    else:
        raise BadParameter(f"choose starter or wikipedia, not {corpus!r}.")
