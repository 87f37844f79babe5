from typing import Annotated

from typer import Argument, BadParameter, Option

from flows.cli.options import log, show

WIKIMEDIA = "https://dumps.wikimedia.org"


def fetch(
    corpus: Annotated[str, Argument(metavar="starter|wikipedia")],
    data: Annotated[str, Option(metavar="DIR", help="The folder to fill, and then to give to `run`.")] = "data",
    date: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="wikipedia: the release. Default: the newest complete one.")
    ] = None,
    parts: Annotated[int | None, Option(min=1, metavar="N", help="wikipedia: only the first N parts.")] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help=f"wikipedia: the site. Default: {WIKIMEDIA}")] = None,
    source: Annotated[
        str | None, Option(metavar="KIND", help="wikipedia: exports (monthly; the default) or dumps (the older kind).")
    ] = None,
    contact: Annotated[
        str, Option(envvar="STORYCLOZE_CONTACT", metavar="TEXT", help="wikipedia: your e-mail or URL, for Wikimedia.")
    ] = "",
) -> None:
    """Download data. The same command resumes.

    `starter` is all that a first run needs, in at most 350 MB: Wikipedia, books, ROCStories and both cloze sets.
    `wikipedia` is a full dump of the English Wikipedia.
    """
    if corpus == "starter":
        from flows.commands.fetch.starter import fetch_starter

        if date or parts or mirror or source:
            raise BadParameter(
                "--date, --parts, --mirror and --source are for `fetch wikipedia`. HF_ENDPOINT names another hub."
            )
        fetch_starter(data, show)
    elif corpus == "wikipedia":
        from flows.commands.fetch.wikipedia import fetch_wikipedia, next_command
        from pipelines.wikipedia.mirror import Mirror

        for file in fetch_wikipedia(data, Mirror(mirror or WIKIMEDIA, contact), date, source, parts):
            print(file, flush=True)
        log(f"Next, with stories and cloze sets there too (`fetch starter` adds them): {next_command(data)}")
    else:
        raise BadParameter(f"choose starter or wikipedia, not {corpus!r}.")
