from typing import Annotated

from typer import Context, Option

from flows.cli import options
from flows.cli.options import log, request_from, show, show_json

_WITH_HELP = "Anything that `compare` takes, to find doubtful labels with. Repeat it for more."
_AGAINST_HELP = "A corpus or another set to search for the cases. Repeat it for more."


def audit(
    context: Context,
    cases: options.Cases,
    entries: Annotated[list[str] | None, Option("--with", metavar="ENTRY", help=_WITH_HELP)] = None,
    against: Annotated[list[str] | None, Option(metavar="PATH", help=_AGAINST_HELP)] = None,
    keep: Annotated[str | None, Option(metavar="FILE", help="Write the set without its bad and easy cases.")] = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
    rule: options.Rule = None,
    choice_base: options.ChoiceBase = None,
    id_column: options.IdColumn = None,
    story_column: options.StoryColumns = None,
    ending_column: options.EndingColumns = None,
    answer_column: options.AnswerColumn = None,
    answers: options.Answers = None,
    run: options.Run = None,
    trust_code: options.TrustCode = False,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Test whether a set can be solved without reading it, and find its bad cases."""
    from flows.audit.command import AuditOptions, audit
    from flows.audit.rendering import as_json as to_json
    from flows.audit.rendering import as_report
    from flows.commands.entries import EntryOptions, resolve_for_entries
    from flows.resolve.cases import CaseOptions, find_cases

    columns = CaseOptions(id_column, story_column, ending_column, answer_column, answers)
    scoring = EntryOptions(entries or [], rule, choice_base, trust_code, run=run)
    resolved = resolve_for_entries(request_from(context), cases, scoring, log)
    source = find_cases(resolved, cases, columns, log)
    found = audit(resolved, source, scoring, AuditOptions(against or [], keep, html), log)
    if as_json:
        show_json(to_json(found))
    else:
        show(as_report(found))
