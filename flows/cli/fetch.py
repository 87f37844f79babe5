from typing import Annotated

from typer import Argument, BadParameter, Option


def fetch(
    corpus: Annotated[str, Argument(metavar="wikipedia")],
    data: Annotated[str, Option(metavar="DIR", help="The dump goes into its wikipedia/ folder.")] = "data",
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Default: the newest complete one.")] = None,
    parts: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N parts.")] = None,
    mirror: Annotated[str, Option(metavar="URL")] = "https://dumps.wikimedia.org",
    source: Annotated[
        str | None, Option(metavar="KIND", help="exports (monthly; the default) or dumps (the older kind).")
    ] = None,
    contact: Annotated[
        str, Option(envvar="STORYCLOZE_CONTACT", metavar="TEXT", help="Your e-mail or URL, for Wikimedia.")
    ] = "",
) -> None:
    """Download a dump of the English Wikipedia. The same command resumes."""
    from flows.engine.fetch import fetch_wikipedia
    from pipelines.wikipedia.mirror import Mirror

    if corpus != "wikipedia":
        raise BadParameter("only wikipedia can be fetched; docs/data.md says where to get the rest.")
    for file in fetch_wikipedia(data, Mirror(mirror, contact), date, source, parts):
        print(file)
