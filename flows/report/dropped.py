"""Reads a text stage's examples of dropped text, with the name of the file that each example came from."""

from typing import TypedDict

from common import files
from common.job import DROPPED, FILE_NAMES, UNKNOWN_FILE
from flows.store.artifact import read_artifact
from pipelines.examples import examples_from_json
from pipelines.segmenting.markers import with_visible_markers


class DroppedText(TypedDict):
    # The corpus, or "stories".
    source: str
    # What was dropped, such as "documents" or "sentences".
    unit: str
    reason: str
    text: str
    file: str | None
    document: str | None


class SourceFiles:
    """Names the input files of a text stage's artifact."""

    def __init__(self, folder: str) -> None:
        url = f"{folder}/{FILE_NAMES}"
        # A `segment` stage has one corpus, so it stores a list of files. Other stages store {corpus: list of files}.
        self._names = files.read_json(url) if files.exists(url) else {}
        artifact = read_artifact(folder)
        story_files = artifact.manifest.data.get("rocstories", []) if artifact else []
        # The `stories` stage does not record which of several files a story came from.
        self._only_story_file = story_files[0]["name"] if len(story_files) == 1 else None

    def name(self, source: str, file_number: int = UNKNOWN_FILE, member: str = "") -> str | None:
        """Returns the file's name, or None if it was not recorded.

        For a file inside an archive, `member` (such as ":books/a.txt") is appended to the archive's name.
        """
        names = self._names if isinstance(self._names, list) else self._names.get(source)
        if not names or file_number == UNKNOWN_FILE:
            return self._only_story_file
        return names[file_number]["name"] + member


def read_dropped_text(folder: str) -> list[DroppedText] | None:
    """Returns the examples in a text stage's folder, or None if the stage was built before examples were kept."""
    if not files.exists(f"{folder}/{DROPPED}"):
        return None
    source_files = SourceFiles(folder)
    return [
        DroppedText(
            source=origin.source,
            unit=unit,
            reason=reason,
            text=with_visible_markers(text),
            file=source_files.name(origin.source, origin.file_number, origin.member),
            document=origin.document or None,
        )
        for unit, reason, text, origin in examples_from_json(files.read_json(f"{folder}/{DROPPED}"))
    ]
