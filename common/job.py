"""The job that a stage's function is given, and the folders that it may fill."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypedDict, TypeVar

Section = TypeVar("Section")
# Settings by section and name. A table's row is a section too, such as `corpora.news`.
Sections = dict[str, dict[str, Any]]
# What a stage returns for its manifest.
Counts = dict[str, Any]
# The work folder survives a crash, and is removed on success.
WORK = "work"
# JSON files that give an output's SHA-256 digest and size by its MD5 digest, so that it need not be read back.
CHECKSUMS = f"{WORK}/checksums"
# The training curves, the best held-out weights and the last checkpoint. They depend on how training was monitored,
# so they are kept beside an artifact's outputs but are no part of its digest.
AUXILIARY_FOLDERS = LOGS, BEST, RESUME = "logs", "best", "resume"
# An evaluation's input: the same system's evaluation on other sets, if the store has one. It is in no key.
EARLIER = "earlier"
# Outputs that hold the names of the user's files. Later stages' keys leave them out, so a new name retrains nothing.
PROVENANCE_FILES = FILE_NAMES, DOCUMENTS = "files.json", "documents.parquet"


class RawFile(TypedDict):
    url: str
    size: int
    digest: str


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings and folders that a stage runs with, or that a model is loaded from."""

    settings: Sections = field(default_factory=dict)
    # The folder of each needed stage.
    inputs: dict[str, str] = field(default_factory=dict)
    # The path of each Python file of the user's that may be run, by its name.
    user_files: dict[str, str] = field(default_factory=dict)

    def section(self, name: str, kind: type[Section]) -> Section:
        return kind(**self.settings.get(name, {}))

    def rows(self, table: str, kind: type[Section]) -> dict[str, Section]:
        """Returns the rows of a table of settings, such as `corpora`, by name."""
        prefix = f"{table}."
        return {
            name.removeprefix(prefix): self.section(name, kind) for name in self.settings if name.startswith(prefix)
        }


@dataclass(frozen=True)
class Job(Config):
    """A call of `function(job, **arguments)` in a process of its own."""

    function: str
    output: str = ""
    _: KW_ONLY
    arguments: dict[str, Any] = field(default_factory=dict)
    # The user's files of each corpus, set or other role.
    data: dict[str, list[RawFile]] = field(default_factory=dict)
    # What the process must have installed, if it may not share the launcher's installation.
    versions: dict[str, str] = field(default_factory=dict)
    # The jobs that a preflight check or an estimate is about.
    subjobs: list["Job"] = field(default_factory=list)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        job = cls(**fields)
        return replace(job, subjobs=list(map(cls.from_json, fields["subjobs"])))

    @property
    def work(self) -> str:
        return f"{self.output}/{WORK}"

    @property
    def logs(self) -> str:
        return f"{self.output}/{LOGS}"
