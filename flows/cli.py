"""The command line. Commands parse and print; what they import, late so that --help is quick, does the work."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from common.redaction import redact
from common.text import printable
from flows.options import with_request

if TYPE_CHECKING:
    from flows.configuration.request import Request
    from model.api import StoryModel
else:
    Request = object

app = typer.Typer(
    help="From raw Wikipedia and books to a model that picks a story's ending, and a report on it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
BEAM_OPTIONS = {"ignore_unknown_options": True}
# The options that say which artifact is meant.
LOOKUP = ("data", "preset", "config", "set", "store", "use")
Stages = Annotated[list[str] | None, typer.Argument(metavar="[STAGE]...", help="Default: report.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Model = Annotated[str | None, typer.Option(metavar="DIR", help="A model folder. Default: the store's plainest.")]
SystemName = Annotated[str | None, typer.Option(metavar="NAME", help="A system, such as entailment or bow.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run the Python file in a model's folder.")]
RunName = Annotated[str | None, typer.Option("--run", metavar="NAME", help="A run's name or id, or `latest`.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from common.identity import library_version

        print(f"storycloze {library_version('storycloze')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command(context_settings=BEAM_OPTIONS)
@with_request()
def run(
    request: Request,
    stages: Stages = None,
    untracked: Annotated[bool, typer.Option("--untracked", help="The same stages and keys, with no Prefect.")] = False,
) -> None:
    """Build these stages and what they need."""
    from flows.report.tables import as_text, summary_tables

    request = request.with_arguments(stages or [])
    if untracked:
        from flows.orchestration.untracked import run_untracked

        folders = run_untracked(request)
    else:
        from flows.orchestration.local import run_flow

        folders = run_flow(request)
    for name, rows in summary_tables(folders).items():
        if name != "funnel":
            print(as_text(rows), end="\n\n")
    # A run on part of the data may end short of the report.
    for name in list(filter(folders.get, request.targets)) or ([] if request.stages else list(folders)[-1:]):
        _show(f"{name}: {redact(folders[name])}{'/report.html' if name in ('report', 'study') else ''}")


@app.command(context_settings=BEAM_OPTIONS)
@with_request()
def status(
    request: Request,
    stages: Stages = None,
    as_json: AsJson = False,
) -> None:
    """Show what is cached, what would run, and why."""
    from flows.plan import Plan

    rows = [
        {"stage": stage, "state": "cached" if artifact else "pending", "reason": redact(reason)}
        for stage, artifact, reason in Plan(request.with_arguments(stages or [])).statuses()
    ]
    width = max(len(row["stage"]) for row in rows)
    if as_json:
        print(json.dumps(rows, indent=1))
    else:
        _show("\n".join("{stage:<{width}}  {state:<8} {reason}".format(**row, width=width) for row in rows))


@app.command(context_settings=BEAM_OPTIONS)
@with_request()
def estimate(request: Request, stages: Stages = None, as_json: AsJson = False) -> None:
    """Give the time, memory and disk of the pending training, from a few real steps."""
    from flows.estimates import estimate_rows, estimate_training
    from flows.plan import Plan
    from flows.report.tables import as_text

    estimates = estimate_training(Plan(request.with_arguments(stages or [])), _warn)
    if as_json:
        print(json.dumps(estimates, indent=1))
    elif estimates:
        print(as_text(estimate_rows(estimates)))
    else:
        _warn("No training is pending.")


@app.command()
@with_request(*LOOKUP)
def path(request: Request, stage: Annotated[str, typer.Argument(metavar="STAGE")], run: RunName = None) -> None:
    """Print where a stage's artifact is."""
    from flows.lookup import artifact_url

    print(artifact_url(request, stage, run, _warn))


@app.command()
@with_request("store")
def runs(request: Request, as_json: AsJson = False) -> None:
    """List the store's runs, the newest first."""
    from common.files import absolute
    from flows.history import listed_runs
    from flows.report.tables import as_text

    rows = listed_runs(absolute(request.store))
    if as_json:
        print(json.dumps(rows, indent=1))
    elif rows:
        print(as_text(rows))
    else:
        _warn(f"{request.store} has no runs.")


@app.command()
@with_request("store")
def diff(
    request: Request,
    first: Annotated[str, typer.Argument(metavar="RUN", help="A run's name or id, or `latest`.")],
    second: Annotated[str, typer.Argument(metavar="RUN", help="Another.")],
) -> None:
    """Show how two runs' settings, inputs and code differ, and their metrics side by side."""
    from common.files import absolute
    from flows.history import differences

    _show(differences(absolute(request.store), first, second))


@app.command(context_settings=BEAM_OPTIONS)
@with_request()
def adopt(request: Request, stages: Stages = None) -> None:
    """Take over the artifacts and checkpoints that differ only in code or libraries."""
    from flows import adoption
    from flows.terminal import NAME_WIDTH

    def say(stage: str, outcome: str) -> None:
        _show(f"{stage.ljust(NAME_WIDTH)} {redact(outcome)}")

    adoption.adopt(request.with_arguments(stages or []), say)


@app.command()
@with_request("config", "set")
def sentences(
    request: Request,
    files: Annotated[list[str], typer.Argument(metavar="FILE...")],
    corpus: Annotated[str | None, typer.Option(metavar="NAME", help="Read them as this corpus's files are.")] = None,
) -> None:
    """Print the sentences of corpus files. One a line, before any length filter."""
    from flows.previewing import sentences_of

    for sentence in sentences_of(files, corpus, request.settings(), _warn):
        print(printable(sentence))


@app.command()
@with_request(*LOOKUP)
def predict(
    request: Request,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A story and its endings in each row.")],
    model: Model = None,
    system: SystemName = None,
    run: RunName = None,
    rule: Annotated[str, typer.Option(help="The default is pmi, or the headline rule of a system with none.")] = "pmi",
    trust_code: TrustCode = False,
) -> None:
    """Choose the endings of a file of cases, as CSV."""
    from flows.prediction import check_cases, write_choices

    most_endings = check_cases(file, _warn)
    chooser = _load(request, model, system, run, trust_code)
    for remark in write_choices(file, most_endings, chooser, rule, sys.stdout):
        _warn(f"note: {remark}")


@app.command()
@with_request(*LOOKUP)
def compare(
    request: Request,
    cases: Annotated[str, typer.Argument(metavar="CASES", help="A file of cases with their answers.")],
    entries: Annotated[
        list[str], typer.Argument(metavar="ENTRY...", help="Files of predictions, model folders or systems.")
    ],
    answers: Annotated[str | None, typer.Option(metavar="FILE", help="The cases' answers, one on each line.")] = None,
    rule: Annotated[str | None, typer.Option(help="Such as sum or acc_norm. Default: each entry's own.")] = None,
    choice_base: Annotated[
        int | None, typer.Option(metavar="0|1", help="The first ending's number, where a file does not show it.")
    ] = None,
    as_json: AsJson = False,
    html: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the report's page.")] = None,
    trust_code: TrustCode = False,
) -> None:
    """Test whether one system beats another on the same cases."""
    from flows.comparing import CompareOptions
    from flows.report import comparison

    options = CompareOptions(answers, rule, choice_base, html, trust_code)
    outcomes = comparison.compare_and_write(request, cases, entries, options, _warn)
    print(json.dumps(comparison.as_json(outcomes), indent=1) if as_json else comparison.as_report(outcomes))


@app.command()
@with_request(*LOOKUP)
def export(
    request: Request,
    system: Annotated[str, typer.Argument(metavar="SYSTEM", help="Its name, such as entailment or bow.")],
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    run: RunName = None,
) -> None:
    """Write a system to a folder of its own, with a model card."""
    from flows.export import export_system

    export_system(request, system, folder, run, _warn)
    print(folder)


@app.command()
@with_request(*LOOKUP)
def generate(
    request: Request,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The story so far.")],
    model: Model = None,
    system: SystemName = None,
    run: RunName = None,
    sentences: Annotated[int, typer.Option(help="How many sentences to add.")] = 1,
    method: Annotated[str, typer.Option(help="greedy, beam or sample.")] = "greedy",
    beams: Annotated[int, typer.Option(help="The width of a beam search.")] = 5,
    temperature: Annotated[float, typer.Option(help="For sampling.")] = 1.0,
    seed: Annotated[int, typer.Option(help="For sampling.")] = 0,
    no_repeat: Annotated[int, typer.Option(metavar="N", help="Repeat no run of N pieces; try 3. 0 allows any.")] = 0,
) -> None:
    """Continue a story."""
    from pipelines.preview import split_story

    story = split_story(text)
    added = _load(request, model, system, run).generate(
        story, sentences, method, beams=beams, temperature=temperature, seed=seed, no_repeat=no_repeat
    )
    _show("\n".join(added))


@app.command()
def fetch(
    corpus: Annotated[str, typer.Argument(metavar="wikipedia")],
    data: Annotated[str, typer.Option(metavar="DIR", help="The dump goes into its wikipedia/ folder.")] = "data",
    date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Default: the newest complete one.")] = None,
    parts: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N parts.")] = None,
    mirror: Annotated[str, typer.Option(metavar="URL")] = "https://dumps.wikimedia.org",
    source: Annotated[
        str | None, typer.Option(metavar="KIND", help="exports (monthly; the default) or dumps (the older kind).")
    ] = None,
    contact: Annotated[
        str, typer.Option(envvar="STORYCLOZE_CONTACT", metavar="TEXT", help="Your e-mail or URL, for Wikimedia.")
    ] = "",
) -> None:
    """Download a dump of the English Wikipedia. The same command resumes."""
    from flows.fetch import fetch_wikipedia
    from pipelines.wikipedia.mirror import Mirror

    if corpus != "wikipedia":
        raise typer.BadParameter("only wikipedia can be fetched; docs/data.md says where to get the rest.")
    for file in fetch_wikipedia(data, Mirror(mirror, contact), date, source, parts):
        print(file)


@app.command()
def serve(port: Annotated[int, typer.Option(help="The server's port on 127.0.0.1.")] = 4200) -> None:
    """Start a Prefect server and worker. The deployments are registered."""
    from flows.orchestration import serving

    serving.serve(port)


@app.command()
@with_request("store")
def gc(
    request: Request,
    yes: Annotated[bool | None, typer.Option("--yes/--dry-run", help="Remove without asking, or only list.")] = None,
    keep: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Also give up the unnamed runs of all but the latest N commands."),
    ] = None,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also give up the runs of this name or id.")
    ] = None,
) -> None:
    """List or remove what is superseded or abandoned."""
    from flows.cache.garbage import find_garbage, remove_garbage
    from flows.cache.store import Store
    from flows.history import runs_called

    if request.names_a_run:
        _warn("gc looks at the whole store, whatever the other options say.")
    store = Store(request.store)
    forgotten = [run.short_id for name in forget or [] for run in runs_called(store.url, name)]
    found = find_garbage(store, store.stages(), keep, forgotten)
    for garbage in found:
        spared = f" (leaving your {', '.join(garbage.spared)})" if garbage.spared else ""
        _show(f"{garbage.size / 1e6:10,.1f} MB  {garbage.reason}{spared}  {garbage.folder}")
    if not found:
        _warn("Nothing to remove.")
    elif yes or (yes is None and sys.stdin.isatty() and typer.confirm("Remove these?", err=True)):
        removed = sum(remove_garbage(store, garbage, keep, forgotten) for garbage in found)
        _warn("Removed." if removed == len(found) else f"Removed {removed}. A run has taken up the others meanwhile.")
    else:
        _warn("Nothing was removed. Add --yes to remove these.")


def _load(
    request: Request, folder: str | None, system: str | None, run: str | None, trust_code: bool = False
) -> "StoryModel":
    from flows.finding import system_job
    from flows.lookup import model_url

    if folder and system is not None:
        raise typer.BadParameter("--model and --system each choose a model. Give only one.")
    if system is not None:
        job = system_job(request, system, run, trust_code, _warn)
        from model.api import StoryModel

        return StoryModel.of_job(job)
    url = model_url(request, folder, run, _warn)
    from model.api import StoryModel

    return StoryModel(url, request.settings()["compute.device"], trust_code=trust_code)


def _show(text: str) -> None:
    print(printable(text), flush=True)


def _warn(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr)


def main() -> None:
    from common.errors import InputError, StageError, is_passing, is_refusal, refusal
    from common.stopping import interrupt_on_stop

    interrupt_on_stop()
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        app()
    except Exception as raised:
        error = refusal(raised) if is_refusal(raised) else raised
        if not isinstance(error, InputError | StageError | OSError) and not is_passing(error):
            raise
        _warn(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)


if __name__ == "__main__":
    main()
