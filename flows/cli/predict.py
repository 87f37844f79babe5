import os
import sys
from typing import Annotated

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from

_RULE_HELP = (
    "How to score each ending. The default, pmi, is how much the story raises the ending's log-probability. "
    "Language models also have mean, sum and pmi-mean. A system without pmi uses its own default rule."
)
_SUBMISSION_HELP = "Print the submission format of the 2018 Story Cloze test set: InputStoryid,AnswerRightEnding."


def predict(
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", help=options.CASES_HELP)],
    model: options.Model = None,
    system: options.SystemName = None,
    run: options.Run = None,
    rule: Annotated[str, Option(help=_RULE_HELP)] = "pmi",
    submission: Annotated[bool, Option("--submission", help=_SUBMISSION_HELP)] = False,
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
    from flows.commands.predict import Choices, ModelChoice, check_cases, write_choices
    from flows.resolve.cases import CaseOptions, find_cases

    choice = ModelChoice(model, system, run, trust_code)
    resolved = choice.resolve(request_from(context), log, file)
    source = find_cases(resolved, file, CaseOptions(id_column, story_column, ending_column, answer_column), log)
    most_endings = check_cases(source, log)
    choices = Choices(source, choice.load(resolved, log), rule)
    write_choices(choices, most_endings, submission, sys.stdout)
    for remark in choices.remarks():
        log(f"note: {remark}")
