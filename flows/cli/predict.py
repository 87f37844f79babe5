import os
import sys
from typing import Annotated

from typer import Argument, Context, Option

from common.errors import InputError
from flows.cli import options
from flows.cli.options import log, request_from

_RULE_HELP = (
    "How to score each ending. The default, pmi, is how much the story raises the ending's log-probability. "
    "Language models also have mean, sum and pmi-mean. A system without pmi uses its own default rule."
)
_FILE_HELP = f"{options.CASES_HELP} Give - to read standard input."
_EXPLAIN_HELP = "Print each word's contribution to each ending's score. Needs a network or a language model."
_SUBMISSION_HELP = "Print the submission format of the 2018 Story Cloze test set: InputStoryid,AnswerRightEnding."


def predict(
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", help=_FILE_HELP)],
    model: options.Model = None,
    system: options.SystemName = None,
    run: options.Run = None,
    rule: Annotated[str, Option(help=_RULE_HELP)] = "pmi",
    submission: Annotated[bool, Option("--submission", help=_SUBMISSION_HELP)] = False,
    explain: Annotated[bool, Option("--explain", help=_EXPLAIN_HELP)] = False,
    id_column: options.IdColumn = None,
    story_column: options.StoryColumns = None,
    ending_column: options.EndingColumns = None,
    answer_column: options.AnswerColumn = None,
    trust_code: options.TrustCode = False,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Choose an ending for each case, and print the choices as CSV."""
    # Disable oneDNN's cache. It holds a kernel for each batch shape, which fragments the heap and costs gigabytes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
    from flows.commands.predict import Choices, ModelChoice, check_cases, write_choices, write_explanations
    from flows.resolve.cases import CaseOptions, find_cases
    from flows.resolve.standard_input import with_standard_input

    if explain and submission:
        raise InputError("--explain and --submission each choose the output's columns. Give only one.")
    choice = ModelChoice(model, system, run, trust_code)
    columns = CaseOptions(id_column, story_column, ending_column, answer_column)
    with with_standard_input(file, log) as (location, log_reading):
        resolved = choice.resolve(request_from(context), log, location)
        source = find_cases(resolved, location, columns, log_reading)
        most_endings = check_cases(source, log_reading)
        choices = Choices(source, choice.load(resolved, log), rule)
        if explain:
            write_explanations(choices, sys.stdout)
        else:
            write_choices(choices, most_endings, submission, sys.stdout)
    for remark in choices.remarks():
        log(f"note: {remark}")
