from typing import Annotated

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from, show_json


def compare(
    context: Context,
    cases: Annotated[str, Argument(metavar="CASES", help="A file of cases with their answers.")],
    entries: Annotated[list[str], Argument(metavar="ENTRY...", help="Files of predictions, model folders or systems.")],
    answers: Annotated[str | None, Option(metavar="FILE", help="The cases' answers, one on each line.")] = None,
    rule: Annotated[str | None, Option(help="Such as sum or acc_norm. Default: each entry's own.")] = None,
    choice_base: Annotated[
        int | None, Option(metavar="0|1", help="The first ending's number, where a file does not show it.")
    ] = None,
    as_json: options.AsJson = False,
    html: Annotated[str | None, Option(metavar="FILE", help="Also write the report's page.")] = None,
    trust_code: options.TrustCode = False,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Test whether one system beats another on the same cases."""
    from flows.engine.compare import CompareOptions, compare
    from flows.report import comparison

    own = CompareOptions(answers, rule, choice_base, html, trust_code)
    outcomes = compare(request_from(context), cases, entries, own, log)
    if as_json:
        show_json(comparison.as_json(outcomes))
    else:
        print(comparison.as_report(outcomes))
