from typing import Annotated

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from, show

_NO_REPEAT_HELP = "Block any n-gram of N tokens from being repeated; 3 is a good start. 0 allows repeats."


def generate(
    context: Context,
    text: Annotated[str, Argument(metavar="TEXT", help="The beginning of the story.")],
    model: options.Model = None,
    system: options.SystemName = None,
    run: options.Run = None,
    sentences: Annotated[int, Option(help="The number of sentences to generate.")] = 1,
    method: Annotated[str, Option(help="The decoding method: greedy, beam or sample.")] = "greedy",
    beams: Annotated[int, Option(help="The beam width, for --method beam.")] = 5,
    temperature: Annotated[float, Option(help="The sampling temperature, for --method sample.")] = 1.0,
    seed: Annotated[int, Option(help="The random seed, for --method sample.")] = 0,
    no_repeat: Annotated[int, Option(metavar="N", help=_NO_REPEAT_HELP)] = 0,
    trust_code: options.TrustCode = False,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Generate the next sentences of a story."""
    from flows.commands.predict import ModelChoice

    choice = ModelChoice(model, system, run, trust_code)
    loaded = choice.load(choice.resolve(request_from(context), log), log)
    added = loaded.generate(
        text, sentences, method, beams=beams, temperature=temperature, seed=seed, no_repeat=no_repeat
    )
    show("\n".join(added))
