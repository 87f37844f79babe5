"""`storycloze compare`: compares systems on the same cases."""

from common.errors import InputError
from common.events import Log
from flows.commands.entries import EntryOptions, score_entries
from flows.report import comparison
from flows.report.outcomes import Outcomes
from flows.report.standalone import PageInputs, require_replaceable
from flows.resolve.cases import CaseSource
from flows.resolve.run import ResolvedRun


def compare(run: ResolvedRun, source: CaseSource, scoring: EntryOptions, html: str | None, log: Log) -> Outcomes:
    """Scores the entries on the cases, and writes an HTML report if `html` names a file."""
    if not scoring.given:
        raise InputError("Give at least one entry: a file of predictions, a model folder or a system.")
    if html:
        require_replaceable(html, "compare")
    outcomes = score_entries(run, source.read_labelled(log), scoring, swap=bool(html), log=log)
    if html:
        arguments = [source.location, *scoring.given, *source.options.as_arguments(), *scoring.as_arguments()]
        given = {"cases": source.urls, "answers": list(filter(None, [source.answers_url])), "entry": scoring.given}
        comparison.write_page(html, outcomes, PageInputs(run.request, arguments, given))
    return outcomes
