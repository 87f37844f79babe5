from typing import Annotated

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from, show


def generate(
    context: Context,
    text: Annotated[str, Argument(metavar="TEXT", help="The story so far.")],
    model: options.Model = None,
    system: options.SystemName = None,
    run: options.Run = None,
    sentences: Annotated[int, Option(help="How many sentences to add.")] = 1,
    method: Annotated[str, Option(help="greedy, beam or sample.")] = "greedy",
    beams: Annotated[int, Option(help="The width of a beam search.")] = 5,
    temperature: Annotated[float, Option(help="For sampling.")] = 1.0,
    seed: Annotated[int, Option(help="For sampling.")] = 0,
    no_repeat: Annotated[int, Option(metavar="N", help="Repeat no n-gram of N tokens; try 3. 0 allows any.")] = 0,
    trust_code: options.TrustCode = False,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Continue a story."""
    from flows.commands.predict import ModelChoice

    choice = ModelChoice(model, system, run, trust_code)
    loaded = choice.load(choice.resolve(request_from(context), log), log)
    added = loaded.generate(
        text, sentences, method, beams=beams, temperature=temperature, seed=seed, no_repeat=no_repeat
    )
    show("\n".join(added))
