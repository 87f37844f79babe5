"""`storycloze fetch starter`: downloads a small set of real data into cloze/, rocstories/, books/ and wikipedia/."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from rich.filesize import decimal

from common import files
from common.errors import StageError
from common.redaction import redact
from flows.commands.fetch.hub_datasets import HubFile, Interrupted, Unavailable, download, list_files
from flows.commands.fetch.starter_sources import STARTER, Source, choose_files
from flows.commands.fetch.wikipedia import DownloadProgress, data_files, local_data_folder, next_command
from flows.config.origins import ORIGINS_FILE, Origin, read_origins, without_login, write_origins
from flows.store.digests import digest_of
from flows.store.keys import summary

FETCHED_AS = "starter"
# A source's files wait here until all have arrived, so that a run never reads part of a source.
DOWNLOADS_FOLDER = ".storycloze-downloads"
Show = Callable[[str], None]


def fetch_starter(data: str, show: Show) -> None:
    """Tries to fetch every source, and then raises one error that lists the sources that failed."""
    root = local_data_folder(data)
    failures = []
    for source in STARTER:
        try:
            _fetch_source(source, root, show)
        except (Unavailable, Interrupted) as error:
            show(f"{source.folder}/: not fetched\n")
            failures.append(_advice(source, error, shlex.quote(data)))
    if failures:
        count = f"{len(failures)} of {len(STARTER)} sources could not be fetched."
        raise StageError(redact("\n".join([count, *failures, f"After that: {next_command(data)}"])))
    shutil.rmtree(root / DOWNLOADS_FOLDER, ignore_errors=True)
    show(f"Next: {next_command(data)}")


def _advice(source: Source, error: StageError, data: str) -> str:
    alternative = source.alternative.format(data=data)
    if isinstance(error, Interrupted):
        alternative = f"Run this command again to resume. If that keeps failing: {alternative}"
    return f"- {source.folder}/: {error}. {alternative}."


def _fetch_source(source: Source, root: Path, show: Show) -> None:
    folder = root / source.folder
    recorded = {
        name: origin for name, origin in read_origins(str(folder)).items() if origin["fetched_as"] == FETCHED_AS
    }
    present = data_files(folder)
    non_starter_files = [name for name in present if not _is_unchanged(folder / name, recorded.get(name))]
    if non_starter_files:
        show(f"{source.folder}/: skipped, because it contains files that are not starter data.")
        names = summary(non_starter_files, ", ")
        show(f"  To fetch the starter data, move these files away and run this command again: {names}\n")
    elif present and set(present) == set(recorded):
        show(f"{source.folder}/: {recorded[present[0]]['source']}\n  Terms: {source.terms}.\n  Already fetched.\n")
    else:
        _fetch_any_repository(source, folder, show)


def _is_unchanged(path: Path, origin: Origin | None) -> bool:
    return origin is not None and files.sha256(str(path)) == origin["sha256"]


def _fetch_any_repository(source: Source, folder: Path, show: Show) -> None:
    reasons: list[str] = []
    for repository in source.repositories:
        try:
            chosen = choose_files(source, list_files(repository))
            show(f"{source.folder}/: {source.describe(repository)}\n  Terms: {source.terms}.")
            for reason in reasons:
                show(f"  This replaces {reason}.")
            _install(
                source, repository, _download_all(source, chosen, folder.parent / DOWNLOADS_FOLDER), chosen, folder
            )
        except Unavailable as error:
            reasons.append(f"{repository}: {error}")
        except Interrupted as error:
            raise Interrupted(f"{repository}: {error}") from None
        else:
            size = decimal(sum(file.size for file in chosen.values()))
            show(f"  Fetched {size}: {summary(list(chosen), ', ')}. Recorded in {source.folder}/{ORIGINS_FILE}.\n")
            return
    raise Unavailable("; ".join(reasons))


def _download_all(source: Source, chosen: dict[str, HubFile], downloads: Path) -> dict[str, Path]:
    downloads.mkdir(parents=True, exist_ok=True)
    # Named by checksum, so that a file which has changed on the hub is downloaded afresh.
    partials = {name: downloads / f"{digest_of([name, file.checksum])[:16]}.part" for name, file in chosen.items()}
    with DownloadProgress(source.folder, sum(file.size for file in chosen.values())) as progress:
        for name, file in chosen.items():
            download(file, partials[name], progress.next_file())
    return partials


def _install(
    source: Source, repository: str, partials: dict[str, Path], chosen: dict[str, HubFile], folder: Path
) -> None:
    """Records each download's origin, and then moves the downloads into the folder, replacing an earlier fetch."""
    for name, origin in read_origins(str(folder)).items():
        if name in data_files(folder) and _is_unchanged(folder / name, origin):
            (folder / name).unlink()
    origins = {
        name: Origin(
            sha256=files.sha256(str(partials[name])),
            url=without_login(file.url),
            source=source.describe(repository),
            terms=source.terms,
            fetched_as=FETCHED_AS,
        )
        for name, file in chosen.items()
    }
    write_origins(str(folder), origins)
    for name, partial in partials.items():
        shutil.move(partial, folder / name)
