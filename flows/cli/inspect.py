import shutil
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Annotated, Any

from typer import Argument, Context, Option

from flows.cli import options
from flows.cli.options import log, request_from, show, show_json

_STAGE_HELP = "A text stage: pairs, stories, or segment-NAME for a corpus, such as segment-books."
_COUNT_HELP = "The number of records to print. With --dropped, the number per reason; at most 20 per reason are stored."
# A pair's context may have 20 sentences. Only this many are printed, unless --json is given.
SHOWN_CONTEXT_SENTENCES = 3


def inspect(
    context: Context,
    stage: Annotated[str, Argument(metavar="STAGE", help=_STAGE_HELP)],
    dropped: Annotated[bool, Option("--dropped", help="Print examples of dropped text, for each drop reason.")] = False,
    reason: Annotated[
        str | None, Option(metavar="NAME", help="Print only text that was dropped for this reason. Implies --dropped.")
    ] = None,
    count: Annotated[int, Option("-n", metavar="N", min=1, max=100_000, help=_COUNT_HELP)] = 5,
    seed: Annotated[int, Option(metavar="N", help="The random seed that chooses the records.")] = 0,
    as_json: options.AsJson = False,
    run: options.Run = None,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    set: options.Set = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    use: options.Use = None,
) -> None:
    """Print samples of the text that a stage kept or dropped.

    Kept records are training pairs or sentences, chosen at random. Each record is shown with the file and the document
    that it came from.
    """
    from flows.commands.inspection import dropped_examples, kept_records, require_text_stage
    from flows.resolve.run import Needs, resolve_run

    require_text_stage(stage)
    resolved = resolve_run(request_from(context), run, Needs(stages=[stage]), log)
    records: Sequence[Mapping[str, Any]]
    if dropped or reason is not None:
        records = dropped_examples(resolved, stage, reason, count, seed, log)
        text = _format_dropped(records) or f"{stage} dropped nothing."
    else:
        records = kept_records(resolved, stage, count, seed)
        text = "\n\n".join(map(_format_kept, records))
    if as_json:
        show_json(records)
    else:
        show(text)


def _format_kept(record: Mapping[str, Any]) -> str:
    if "text" in record:
        return f"{_origin(record)}\n{_wrapped(record['text'], '  ')}"
    shown = record["context"][-SHOWN_CONTEXT_SENTENCES:]
    omitted = len(record["context"]) - len(shown)
    context = " ".join([f"[{omitted} more]", *shown] if omitted else shown) or "[none]"
    return "\n".join([_origin(record), _wrapped(context, "  context: "), _wrapped(record["target"], "  target:  ")])


def _format_dropped(examples: Sequence[Mapping[str, Any]]) -> str:
    from flows.report.glossary import describe_drop_reason

    lines = []
    for (source, unit, reason), group in groupby(examples, lambda each: (each["source"], each["unit"], each["reason"])):
        lines += ["", f"== {source}, {unit}: {reason}. {describe_drop_reason(reason)}".rstrip()]
        for example in group:
            lines += [_origin(example), _wrapped(example["text"] or "[no text]", "  ")]
    return "\n".join(lines[1:])


def _origin(record: Mapping[str, Any]) -> str:
    return " > ".join(filter(None, [record["file"] or record["source"], record["document"]]))


def _wrapped(text: str, label: str) -> str:
    width = max(shutil.get_terminal_size().columns, 40)
    return textwrap.fill(text, width, initial_indent=label, subsequent_indent=" " * len(label))
