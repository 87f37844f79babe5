from typing import Annotated

from typer import Argument, Context

from flows.cli import options
from flows.cli.options import log, request_from, show_json

_ENTRIES_HELP = (
    "What to compare. Each entry is a prediction file, a model folder, a system name, a run name, "
    "or hf:NAME for a Hugging Face model."
)


def compare(
    context: Context,
    cases: options.Cases,
    entries: Annotated[list[str], Argument(metavar="ENTRY...", help=_ENTRIES_HELP)],
    rule: options.Rule = None,
    choice_base: options.ChoiceBase = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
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
    """Test whether one system is more accurate than another.

    All entries are scored on the same cases, and compared with paired significance tests.
    """
    from flows.commands.compare import compare
    from flows.commands.entries import EntryOptions, resolve_for_entries
    from flows.report import comparison
    from flows.resolve.cases import CaseOptions, find_cases

    columns = CaseOptions(id_column, story_column, ending_column, answer_column, answers)
    scoring = EntryOptions(entries, rule, choice_base, trust_code, run=run)
    resolved = resolve_for_entries(request_from(context), cases, scoring, log)
    outcomes = compare(resolved, find_cases(resolved, cases, columns, log), scoring, html, log)
    if as_json:
        show_json(comparison.as_json(outcomes))
    else:
        print(comparison.as_report(outcomes))
