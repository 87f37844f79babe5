"""Writes the page of `compare` or `audit`, which is a file outside the artifact store."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from common import files
from common.errors import InputError
from common.redaction import redact
from common.versions import library_version
from flows.config.load import DEFAULT_PRESET
from flows.config.request import Request
from flows.report.install import EXTRAS, installation
from flows.report.outcomes import Outcomes
from flows.report.page import render_page
from flows.report.provenance import Provenance, setting_rows, without_location, without_locations
from flows.report.tables import Row, input_row
from flows.store.keys import DataFile

# Each command's template, and the start of its page's title.
PAGES = {"compare": ("comparison.html", "Comparison on"), "audit": ("audit.html", "Audit of")}


class PageInputs(NamedTuple):
    """The options and files from which a page was generated."""

    request: Request
    # The arguments and options that are specific to `compare` or `audit`.
    arguments: list[str]
    # The paths or names that the user gave, by their purpose, such as `cases`.
    locations: dict[str, Sequence[str]]


def require_replaceable(target: str, command: str) -> None:
    """Raises an error if the target exists and is not an earlier page of this command."""
    if not files.exists(target):
        return
    if not files.is_file(target):
        raise InputError(f"--html {target} is a folder. Name a file, such as {PAGES[command][0]}.")
    earlier_page_pattern = rf"<!doctype html>.*Content-Security-Policy[^\n]*\n<title>{PAGES[command][1]} ".encode()
    if (start := files.read_bytes(target, 0, 1000)) and not re.match(earlier_page_pattern, start, re.DOTALL):
        raise InputError(f"--html {target} would overwrite a file that `{command}` did not write. Name another file.")


def write_standalone(
    target: str, command: str, outcomes: Outcomes, inputs: PageInputs, extras: dict[str, Any], **contents: Any
) -> None:
    """Writes the page of `compare` or `audit`. `extras` is `render_page`'s argument for the only set of cases."""
    template, title = PAGES[command]
    page = render_page(
        template,
        [outcomes],
        {outcomes.name: extras},
        _provenance(target, command, inputs),
        title=f"{title} {outcomes.name}",
        # Tables use a system's label (its name plus any warning) and findings use its name, so both are keys.
        about=outcomes.about | {outcomes.label(name): text for name, text in outcomes.about.items()},
        notes=outcomes.notes,
        **contents,
    )
    require_replaceable(target, command)
    files.write_bytes(target, page)


def _provenance(target: str, command: str, inputs: PageInputs) -> Provenance:
    request = inputs.request
    arguments = [*inputs.arguments, "--html", files.name_of(target)]
    words = shlex.split(replace(request, stages=arguments).command_line(command))
    locations = inputs.locations | {"settings": [request.config] if request.config else []}
    return Provenance(
        # The libraries that each system needed are not known here, so the commands install every pip extra.
        installation=installation((name, library_version(name)) for name in EXTRAS),
        preset=request.preset or DEFAULT_PRESET,
        command=shlex.join(map(without_location, words)),
        changed_settings=setting_rows(without_locations(request.changes(request.settings()))),
        inputs=[row for purpose, given in locations.items() for text in given for row in _file_rows(purpose, text)],
    )


def _file_rows(purpose: str, location: str) -> list[Row]:
    """Returns a row for a file, or for each file in a folder. The name of a system gives no rows."""
    if not files.exists(location):
        return []
    rows = []
    shown = without_location(redact(location))
    for suffix in [f"/{name}" for name in files.listing(location)] or [""]:
        url = location.rstrip("/") + suffix
        file = DataFile(name=shown.rstrip("/") + suffix, size=files.info(url)["size"], digest=files.sha256(url))
        rows.append(input_row(purpose, file))
    return rows
