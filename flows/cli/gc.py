import sys
from typing import Annotated

from typer import Option, confirm

from flows.cli import options
from flows.cli.options import log, show

_YES_HELP = "Remove without asking for confirmation (--yes), or only list what would be removed (--dry-run)."
_KEEP_HELP = (
    "Keep the outputs of named runs and of the N most recent configurations, and remove those of all other runs. "
    "A configuration is a run's stages, settings and input paths."
)
_FORGET_HELP = "Also remove the outputs of the runs with this name or id. Repeatable."


def gc(
    yes: Annotated[bool | None, Option("--yes/--dry-run", help=_YES_HELP)] = None,
    keep: Annotated[int | None, Option(min=0, metavar="N", help=_KEEP_HELP)] = None,
    forget: Annotated[list[str] | None, Option(metavar="NAME", help=_FORGET_HELP)] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
) -> None:
    """List or remove stage outputs that later runs have replaced."""
    from flows.graph.build import declared_outputs
    from flows.store.gc import GarbageCollector
    from flows.store.runs import find_runs
    from flows.store.store import Store

    opened = Store(store)
    forgotten = [run.short_id for name in forget or [] for run in find_runs(opened.url, name)]
    collector = GarbageCollector(opened, declared_outputs, keep, forgotten)
    removable = collector.find()
    for garbage in removable:
        kept = f" (leaving your {', '.join(garbage.user_files)})" if garbage.user_files else ""
        show(f"{garbage.size / 1e6:10,.1f} MB  {garbage.reason}{kept}  {garbage.folder}")
    if not removable:
        log("Nothing to remove. The artifacts of a named run are kept until you pass --forget NAME.")
    elif yes or (yes is None and sys.stdin.isatty() and confirm("Remove these?", err=True)):
        removed = sum(map(collector.remove, removable))
        log(
            "Removed."
            if removed == len(removable)
            else f"Removed {removed}. The others were kept, because a new run needs them."
        )
    else:
        log("Nothing was removed. Add --yes to remove these.")
