from typer import Context

from common.redaction import redact
from flows.cli import options
from flows.cli.options import run_request, show


def adopt(
    context: Context,
    stages: options.Stages = None,
    from_run: options.FromRun = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
    runner: options.BeamRunner = None,
    image: options.Image = None,
    name: options.Name = None,
) -> None:
    """Reuse outputs that were built before an upgrade.

    A stage's output or checkpoint is reused if only storycloze's code or a library version has changed since it was
    built. Pass the same options as for the original run.
    """
    from flows.engine.adopt import adopt
    from flows.engine.progress import NAME_WIDTH

    adopt(run_request(context), lambda stage, outcome: show(f"{stage.ljust(NAME_WIDTH)} {redact(outcome)}"))
