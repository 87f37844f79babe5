"""Defines the job that a stage's function receives, and the folders that the function may write to.

A *stage* is one step of a run, and an *artifact* is a stage's stored output. A *set* is a named collection of
evaluation cases. A *system* is a model or baseline that is evaluated on those cases.
"""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypedDict, TypeVar

Section = TypeVar("Section")
# Maps a section, such as `pairs`, to its settings. Each corpus, set or system has a section, such as `corpora.news`.
Sections = dict[str, dict[str, Any]]
# The statistics that a stage returns. They are saved in the manifest, the file that describes the artifact.
Counts = dict[str, Any]
# The work folder survives a crash, and is removed on success.
WORK = "work"
# A folder of JSON files that map each output's MD5 hash to its SHA-256 hash and size. With these, an output can be
# hashed for the manifest without being read back.
CHECKSUMS = f"{WORK}/checksums"
# Folders for the training curves, the weights that did best on held-out data, and the last checkpoint. These depend
# on how training was monitored, so they are stored in the artifact but are excluded from the artifact's hash.
LOGS = "logs"
BEST = "best"
RESUME = "resume"
AUXILIARY_FOLDERS = (LOGS, BEST, RESUME)
# The name of an optional input to an evaluation: an earlier evaluation of the same system, on other sets of cases.
# This input is not part of any cache key.
EARLIER = "earlier"
# Outputs that list the user's file names. Cache keys exclude these outputs, so renaming a file retrains nothing.
FILE_NAMES = "files.json"
DOCUMENTS = "documents.parquet"
PROVENANCE_FILES = (FILE_NAMES, DOCUMENTS)
# A file number is an index into a corpus's list in `FILE_NAMES`. This value means that the file was not recorded.
UNKNOWN_FILE = -1
# Examples of the text that a stage dropped. Cache keys exclude this output too, because no later stage trains on it.
DROPPED = "dropped.json"


class RawFile(TypedDict):
    url: str
    size: int
    digest: str


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings and folders that a stage runs with, or that a model is loaded from."""

    settings: Sections = field(default_factory=dict)
    # Maps each input stage's name to its artifact folder.
    inputs: dict[str, str] = field(default_factory=dict)
    # The user's files that the stage may run, as a map from name to path.
    user_files: dict[str, str] = field(default_factory=dict)

    def section(self, name: str, kind: type[Section]) -> Section:
        return kind(**self.settings.get(name, {}))

    def rows(self, table: str, kind: type[Section]) -> dict[str, Section]:
        """Returns the sections under a prefix: `rows("corpora", ...)["news"]` is the section `corpora.news`."""
        prefix = f"{table}."
        return {
            name.removeprefix(prefix): self.section(name, kind) for name in self.settings if name.startswith(prefix)
        }


@dataclass(frozen=True)
class Job(Config):
    """A call of `function(job, **arguments)` in a separate process."""

    function: str
    output: str = ""
    _: KW_ONLY
    arguments: dict[str, Any] = field(default_factory=dict)
    # The user's input files, grouped under the name of a corpus, a set or another input, such as `rocstories`.
    data: dict[str, list[RawFile]] = field(default_factory=dict)
    # The code and library versions that the process must have in a container or another Python installation.
    versions: dict[str, str] = field(default_factory=dict)
    # If this job is a preflight check or an estimate: the jobs that it examines.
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
