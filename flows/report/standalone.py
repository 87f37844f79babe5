"""Writes the page of a command that has no store to put it in: `compare` or `audit`."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from common import files
from common.errors import InputError
from common.redaction import redact
from common.versions import library_version
from flows.config.request import DEFAULT_PRESET, Request
from flows.report import provenance
from flows.report.install import EXTRAS, installation
from flows.report.outcomes import Outcomes
from flows.report.page import render_page
from flows.report.tables import Row, input_row
from flows.store.keys import DataFile

# By command, its template and how its page's title starts.
PAGES = {"compare": ("comparison.html", "Comparison on"), "audit": ("audit.html", "Audit of")}


class PageInputs(NamedTuple):
    """What a page tells its reader of how it was made."""

    request: Request
    # The command's own arguments and options.
    arguments: list[str]
    # By role, the paths or names that were given.
    locations: dict[str, Sequence[str]]


def require_replaceable(target: str, command: str) -> None:
    """Refuses to overwrite anything but an earlier page of this command."""
    if not files.exists(target):
        return
    if not files.is_file(target):
        raise InputError(f"--html {target} is a folder. Name a file, such as {PAGES[command][0]}.")
    own_page = rf"<!doctype html>.*Content-Security-Policy[^\n]*\n<title>{PAGES[command][1]} ".encode()
    if (start := files.read_bytes(target, 0, 1000)) and not re.match(own_page, start, re.DOTALL):
        raise InputError(f"--html {target} would overwrite a file that is no page of `{command}`. Name another.")


def write_standalone(
    target: str, command: str, outcomes: Outcomes, inputs: PageInputs, extras: dict[str, Any], **contents: Any
) -> None:
    request, (template, title) = inputs.request, PAGES[command]
    arguments = [*inputs.arguments, "--html", files.name_of(target)]
    words = shlex.split(replace(request, stages=arguments).command_line(command))
    locations = inputs.locations | {"settings": list(filter(None, [request.config]))}
    page = render_page(
        template,
        [outcomes],
        {outcomes.name: extras},
        title=f"{title} {outcomes.name}",
        about={},
        notes=outcomes.notes,
        command=shlex.join(map(provenance.without_location, words)),
        preset=request.preset or DEFAULT_PRESET,
        # The page does not know which libraries each entry needed, so it names every extra that one could have used.
        installation=installation((name, library_version(name)) for name in EXTRAS),
        layout=[],
        own_files=[],
        changed=provenance.setting_rows(provenance.without_locations(request.changes(request.settings()))),
        inputs=[row for role, given in locations.items() for text in given for row in _file_rows(role, text)],
        libraries=[],
        **contents,
    )
    require_replaceable(target, command)
    files.write_bytes(target, page)


def _file_rows(role: str, location: str) -> list[Row]:
    """Returns a row for a file, or for each file in a folder. A system's name has none."""
    if not files.exists(location):
        return []
    rows = []
    shown = provenance.without_location(redact(location))
    for within in [f"/{name}" for name in files.listing(location)] or [""]:
        url = location.rstrip("/") + within
        file = DataFile(name=shown.rstrip("/") + within, size=files.info(url)["size"], digest=files.sha256(url))
        rows.append(input_row(role, file))
    return rows
