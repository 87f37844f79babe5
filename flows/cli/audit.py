from typing import Annotated

from typer import Context, Option

from flows.cli import options
from flows.cli.options import log, request_from, show, show_json

_WITH_HELP = "Use the choices of this system, model folder, run or prediction file to find wrong labels. Repeatable."
_AGAINST_HELP = "Search this corpus or file of cases for copies of the audited cases. Repeatable."
_KEEP_HELP = "Write the cases to this file, leaving out flawed cases and cases that a shortcut answers correctly."


def audit(
    context: Context,
    cases: options.Cases,
    entries: Annotated[list[str] | None, Option("--with", metavar="ENTRY", help=_WITH_HELP)] = None,
    against: Annotated[list[str] | None, Option(metavar="PATH", help=_AGAINST_HELP)] = None,
    keep: Annotated[str | None, Option(metavar="FILE", help=_KEEP_HELP)] = None,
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
    """Check a set of cases for shortcuts and flawed cases.

    A shortcut is a way to choose the correct ending without understanding the story, such as picking the longest
    ending. Flawed cases include duplicates and cases with an empty or repeated ending.
    """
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
