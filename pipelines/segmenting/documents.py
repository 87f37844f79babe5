"""Turns the documents that readers yield into passages: runs of consecutive, complete, clean sentences."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from common.errors import InputError
from common.text import normalize_text
from pipelines.funnel import Funnel
from pipelines.reading.containers import WORD_PROCESSORS, Member, ReadOptions
from pipelines.reading.corpus_tables import CorpusTable, open_table
from pipelines.reading.formats import LFS_POINTER, TABLE_LAYOUTS
from pipelines.segmenting.markers import NO_SPLIT
from pipelines.segmenting.numbered_sentences import numbered_documents
from pipelines.settings import CorpusSettings

# An empty paragraph marks where text was removed, and ends the current passage.
BREAK = ""

# If a document has no title, id or URL, this many leading characters serve as its name.
OPENING_CHARACTERS = 60

# A final ":-" also counts, because older books use it to introduce speech, as in "He said:-".
_FINAL_PUNCTUATION = re.compile(r"""(?:[.!?]|[:—]-?)["')\]»]{0,4}$""")

Paragraphs = list[str]
Passages = list[list[str]]
Splitter = Callable[[str], list[str]]

# Matches a footnote marker, such as "[3]" or "†". Markers after the end of a sentence are removed, because they would
# hide the sentence boundary from the splitter.
_NOTE_MARK = r"\(\d{1,3}\)|\[(?:\d{1,3}|[a-zA-Z*]|note \d{1,3})\]|\{\d{1,3}\}|[⁰¹²³⁴-⁹]{1,3}|[†‡]"
# A bare number is a marker only after a whole word or a quotation, so that "No.1", "vol.2" and "3.14" are kept.
_BARE_NOTE_NUMBER = r"""(?:(?<=[a-z]{3}[.!?])(?<!vol\.|fig\.|art\.|sec\.)|(?<=["')]))\d{1,3}"""
_NOTES_AFTER_SENTENCE = re.compile(
    rf"""([.!?]["')]{{0,2}}+)(?>{_NOTE_MARK}|{_BARE_NOTE_NUMBER}){{1,5}}+(?= ["'(]?[A-Z]|$)"""
)
# Every footnote marker contains a digit, a "[" or a non-ASCII character. These are the remaining ASCII bytes.
_NON_MARKER_BYTES = bytes(code for code in range(128) if chr(code) not in "0123456789[")


class Sentence(str):
    """A paragraph that is known to be one sentence, and is not split."""


class Document(NamedTuple):
    paragraphs: Paragraphs
    # The document's title, id or URL, if the file provides one.
    name: str | None = None


def document_name(name: str | None, passages: Passages) -> str:
    """Returns `name` (a title, id or URL), or the document's first characters if it has no name."""
    return name or passages[0][0][:OPENING_CHARACTERS]


def is_finished(text: str) -> bool:
    """Returns whether the text ends with sentence-final punctuation, optionally followed by quotes or brackets."""
    return text[-1:] == "." or bool(_FINAL_PUNCTUATION.search(text[-6:]))


@dataclass(frozen=True)
class Corpus:
    """Describes a corpus: its settings, and the readers and sentence filter for its kind."""

    name: str
    readers: dict[str, Callable[[Member, Funnel], Iterator[Document]]]
    # The second argument is the value of the setting `rows`.
    read_table: Callable[[CorpusTable, str, Funnel], Iterator[Document]]
    # Returns the reason to drop a sentence, or None. As a shortcut, it is first called on the whole paragraph. If that
    # returns None, every sentence is kept, so it must return a reason whenever it would drop any of the sentences.
    drop_reason: Callable[[str], str | None]
    # What the files should contain, for error messages.
    expected: str
    settings: CorpusSettings = field(default_factory=CorpusSettings)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.name, self.settings.encoding, self.settings.allow_truncated)

    def open(self, member: Member, funnel: Funnel) -> Iterator[Document]:
        """Returns the file's documents. Raises immediately for a file of the wrong kind or a missing text column."""
        if member.layout in TABLE_LAYOUTS:
            table = open_table(member, self.name, self.settings.column, funnel.dropped["documents"])
            if table.has_positions and table.has_passages and self.settings.rows != "documents":
                return _read_clean_text(table, funnel)
            return self.read_table(table, self.settings.rows, funnel)
        if member.layout in WORD_PROCESSORS:
            raise InputError(
                f"{member.stream.name} is {WORD_PROCESSORS[member.layout]}, which is not a supported format. Convert "
                "it to plain text or EPUB, for example with `pandoc FILE -o FILE.epub`, or move it out of the corpus."
            )
        if member.layout == LFS_POINTER:
            raise InputError(
                f"{member.stream.name} is a Git LFS pointer, not the data itself. Run `git lfs pull` in its repository."
            )
        if member.layout not in self.readers:
            start = member.head[:60].decode(errors="replace").strip()
            raise InputError(
                f"{member.stream.name} is not {self.expected}: its detected format is {member.layout}, and it starts "
                f"with {start!r}. Download the file again, move it out of the corpus, or set corpora.{self.name}.kind."
            )
        return self.readers[member.layout](member, funnel)

    def documents(self, member: Member, split: Splitter, funnel: Funnel) -> Iterator[tuple[str | None, Passages]]:
        """Yields the name and the passages of each document that has any prose."""
        read_before = funnel.characters_read
        kept = 0
        for paragraphs, name in self.open(member, funnel):
            if passages := self.passages(paragraphs, split, funnel):
                funnel.kept.update(documents=1, sentences=sum(map(len, passages)))
                kept += sum(sum(map(len, passage)) + len(passage) for passage in passages)
                funnel.end_document(document_name(name, passages))
                yield name, passages
            else:
                funnel.drop_document("no prose", " ".join(filter(None, paragraphs)), name)
        funnel.end_document()
        funnel.record_encodings(member.stream.name, member.decoder.taken)
        read = funnel.characters_read - read_before
        is_whole_file = member.stream.first and member.stream.owned == math.inf
        if read or is_whole_file:  # Do not warn about a slice (byte range) with no prose, which is normal.
            funnel.record_loss(member.stream.name, read, kept)

    def passages(self, paragraphs: Paragraphs, split: Splitter, funnel: Funnel) -> Passages:
        """Returns runs of sentences that were consecutive in the source. A passage ends wherever text was removed."""
        passages: Passages = [[]]
        for paragraph in paragraphs:
            if paragraph == BREAK:
                passages.append([])
                continue
            sentences = [str(paragraph)] if isinstance(paragraph, Sentence) else split(paragraph)
            if NO_SPLIT in paragraph:
                paragraph = paragraph.replace(NO_SPLIT, "")
                sentences = [sentence.replace(NO_SPLIT, "") for sentence in sentences]
            if not self.drop_reason(paragraph):
                passages[-1] += sentences
            else:
                for sentence in sentences:
                    if reason := self.drop_reason(sentence):
                        funnel.dropped["sentences"].add(reason, sentence)
                        passages.append([])
                    else:
                        passages[-1].append(sentence)
        return [passage for passage in passages if passage]


def _read_clean_text(table: CorpusTable, funnel: Funnel) -> Iterator[Document]:
    """Yields the documents of a table from `sentences --out`, whose sentences need no more cleaning or splitting."""
    funnel.rows_taken_for["sentences (they have a `position` and a `passage`, so consecutive ones are joined)"] += 1
    for name, runs in numbered_documents(table):
        yield Document([Sentence(normalize_text(text)) for run in runs for text in (*run, BREAK)], name)


def without_note_marks(paragraph: str) -> str:
    """Removes footnote markers that follow the end of a sentence."""
    # First check for any byte that could belong to a marker. This check is ten times faster than the regular
    # expression, and rules out most paragraphs.
    may_have_marks = paragraph.replace("—", "").encode(errors="replace").translate(None, _NON_MARKER_BYTES)
    return _NOTES_AFTER_SENTENCE.sub(r"\1", paragraph) if may_have_marks else paragraph
