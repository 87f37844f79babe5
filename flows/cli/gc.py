import sys
from typing import Annotated

from typer import Option, confirm

from flows.cli import options
from flows.cli.options import log, show


def gc(
    yes: Annotated[bool | None, Option("--yes/--dry-run", help="Remove without asking, or only list.")] = None,
    keep: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Also drop unnamed runs, except those of the latest N configurations."),
    ] = None,
    forget: Annotated[list[str] | None, Option(metavar="NAME", help="Also drop the runs of this name or id.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
) -> None:
    """List or remove what is superseded or abandoned."""
    from flows.graph.build import declared_outputs
    from flows.store.gc import GarbageCollector
    from flows.store.runs import find_runs
    from flows.store.store import Store

    opened = Store(store)
    forgotten = [run.short_id for name in forget or [] for run in find_runs(opened.url, name)]
    collector = GarbageCollector(opened, declared_outputs, keep, forgotten)
    found = collector.find()
    for garbage in found:
        kept = f" (leaving your {', '.join(garbage.user_files)})" if garbage.user_files else ""
        show(f"{garbage.size / 1e6:10,.1f} MB  {garbage.reason}{kept}  {garbage.folder}")
    if not found:
        log("Nothing to remove. A named run keeps its artifacts until you give --forget NAME.")
    elif yes or (yes is None and sys.stdin.isatty() and confirm("Remove these?", err=True)):
        removed = sum(map(collector.remove, found))
        log("Removed." if removed == len(found) else f"Removed {removed}. A new run needs the others.")
    else:
        log("Nothing was removed. Add --yes to remove these.")
