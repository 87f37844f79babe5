import os
import sys
from typing import Annotated

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from


def predict(
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", help="A file of cases, or the name of a declared set.")],
    model: options.Model = None,
    system: options.SystemName = None,
    run: options.Run = None,
    rule: Annotated[str, Option(help="The default is pmi, or the headline rule of a system with none.")] = "pmi",
    submission: Annotated[
        bool, Option("--submission", help="Print InputStoryid,AnswerRightEnding, as the 2018 test set asks.")
    ] = False,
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
    """Choose the endings of a file of cases, as CSV."""
    # oneDNN would keep a kernel for each shape of batch, and with them gigabytes of a fragmented heap.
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
