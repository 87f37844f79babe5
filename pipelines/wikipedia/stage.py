"""Implements the `segment` stage for corpora of the kind `wikipedia`."""

from common.job import Counts, Job
from pipelines.segmenting import stage
from pipelines.segmenting.documents import Corpus
from pipelines.wikipedia.dumps import read_dump, read_wiki_rows
from pipelines.wikipedia.extracts import read_documents, read_table
from pipelines.wikipedia.wikitext import drop_reason

WIKIPEDIA = Corpus(
    "wikipedia",
    {"mediawiki": read_dump, "wikiextractor": read_documents, "wiki rows": read_wiki_rows},
    read_table,
    drop_reason,
    expected="a MediaWiki dump or an extract of one",
)


def check(job: Job) -> None:
    stage.check(job, WIKIPEDIA)


def segment(job: Job) -> Counts:
    return stage.segment(job, WIKIPEDIA)
