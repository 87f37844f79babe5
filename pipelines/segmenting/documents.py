"""What readers hand on, and how it becomes passages of whole, clean sentences."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from common.errors import InputError
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member

# Stands where words were lost. It is also what a decoder leaves for a byte that it cannot read.
HOLE = "\ufffd"
# Stands between paragraphs where something was left out.
BREAK = ""

_FINISHED = re.compile(r"""[.!?:—]["')\]»]{0,4}$""")

Paragraphs = list[str]
Passages = list[list[str]]
Splitter = Callable[[str], list[str]]


def is_finished(text: str) -> bool:
    return text[-1:] == "." or bool(_FINISHED.search(text[-6:]))


@dataclass(frozen=True)
class Corpus:
    """A kind of corpus: a reader for each of its layouts, and what spoils one of its sentences."""

    name: str
    readers: dict[str, Callable[[Member, Funnel], Iterator[Paragraphs]]]
    # The reason to drop a sentence. Given a paragraph, it finds one if any of its sentences has one.
    fault_in: Callable[[str], str | None]
    expected: str

    def check(self, member: Member) -> None:
        if member.layout not in self.readers:
            start = member.head[:60].decode(errors="replace").strip()
            raise InputError(
                f"{member.stream.name} is not {self.expected}: it holds {member.layout} and starts {start!r}. "
                f"Download it again, or move it out of data.{self.name}."
            )

    def documents(self, member: Member, split: Splitter, funnel: Funnel) -> Iterator[Passages]:
        self.check(member)
        for paragraphs in self.readers[member.layout](member, funnel):
            if passages := self.passages(paragraphs, split, funnel):
                funnel.kept.update(documents=1, sentences=sum(map(len, passages)))
                yield passages
            else:
                funnel.dropped["documents"]["no prose"] += 1

    def passages(self, paragraphs: Paragraphs, split: Splitter, funnel: Funnel) -> Passages:
        """Runs of sentences that really were consecutive: a passage ends wherever text was left out."""
        passages: Passages = [[]]
        for paragraph in paragraphs:
            if paragraph == BREAK:
                passages.append([])
            elif not self.fault_in(paragraph):
                passages[-1] += split(paragraph)
            else:
                for sentence in split(paragraph):
                    if fault := self.fault_in(sentence):
                        funnel.dropped["sentences"][fault] += 1
                        passages.append([])
                    else:
                        passages[-1].append(sentence)
        return [passage for passage in passages if passage]
