import sys
from typing import Annotated

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from


def predict(
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", help="A story and its endings in each row.")],
    model: options.Model = None,
    system: options.SystemName = None,
    run: options.Run = None,
    rule: Annotated[str, Option(help="The default is pmi, or the headline rule of a system with none.")] = "pmi",
    trust_code: options.TrustCode = False,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Choose the endings of a file of cases, as CSV."""
    from flows.engine.predict import check_cases, load_model, write_choices

    most_endings = check_cases(file, log)
    loaded = load_model(request_from(context), model, system, run, trust_code, log)
    for remark in write_choices(file, most_endings, loaded, rule, sys.stdout):
        log(f"note: {remark}")
