"""Speed, scaling and quality of the text half, against the tools that it replaces."""

import bz2
import random
import re
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from blingfire import text_to_sentences

from benchmarks import quality
from benchmarks.measuring import Cost, build, command_line, cost_of_children, record
from common import files
from common.text import plain
from flows.configuration.request import Request
from flows.configuration.sources import SAMPLE, find_files
from pipelines.funnel import Funnel
from pipelines.preview import sentences_in
from pipelines.reading.limits import MEGABYTE
from pipelines.segmenting.splitters import load_splitter

HEADER = b"""<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">
<siteinfo>
<base>https://en.wikipedia.org/wiki/Main_Page</base>
<namespace key="10">Template</namespace>
</siteinfo>
"""
PAGES_IN_STREAM = 100


def pages_in(folder: str) -> list[bytes]:
    dumps = map(files.read_bytes, find_files(folder, "Check --data."))
    xml = b"".join(bz2.decompress(dump) if dump.startswith(b"BZh") else dump for dump in dumps)
    return [b"<page>%s</page>\n" % page for page in re.findall(rb"<page\b[^>]*>(.*?)</page>", xml, re.DOTALL)]


class Bench:
    def __init__(self, data: str, scratch: Path) -> None:
        self.data, self.scratch = data, scratch
        pages = pages_in(f"{data}/wikipedia")
        self.copy_bytes = sum(map(len, pages))
        groups = [pages[i : i + PAGES_IN_STREAM] for i in range(0, len(pages), PAGES_IN_STREAM)]
        self._streams = b"".join(bz2.compress(b"".join(group)) for group in groups)
        self.tiny = self._write("tiny", b"".join(bz2.compress(page) for page in pages_in(f"{SAMPLE}/wikipedia")))

    def _write(self, name: str, streams: bytes) -> Path:
        path = self.scratch / f"{name}.xml.bz2"
        path.write_bytes(bz2.compress(HEADER) + streams + bz2.compress(b"</mediawiki>\n"))
        return path

    def dump(self, copies: int) -> Path:
        """A multistream dump that holds the real pages so many times."""
        return self._write(str(copies), self._streams * copies)

    def books(self, copies: int) -> Path:
        """The real books, each copy with its letters swapped, so that none is a duplicate."""
        folder, alphabet = Path(tempfile.mkdtemp(dir=self.scratch)), string.ascii_lowercase.encode()
        for number, url in enumerate(find_files(f"{self.data}/books", "Check --data.")):
            for copy in range(copies):
                swaps = bytes.maketrans(alphabet, bytes(random.Random(copy).sample(alphabet, len(alphabet))))
                (folder / f"{copy}-{number}.txt").write_bytes(files.read_bytes(url).translate(swaps))
        return folder

    def peer(self, side: str, dump: Path) -> Cost:
        command = [sys.executable, "-m", "benchmarks.peers", side, str(dump), f"{self.scratch}/{side}.txt"]
        cost = cost_of_children(lambda: subprocess.run(command, check=True))
        if side != "decompression" and not Path(command[-1]).stat().st_size:
            raise SystemExit(f"{side} gave no sentences, so its time means nothing.")
        return cost

    def stages(self, corpus: str, location: Path, *assignments: str, pairs: bool = False) -> dict[str, Cost]:
        """The real stages, through Beam, in a new store."""
        store = tempfile.mkdtemp(dir=self.scratch)
        settings = [
            "data.wikipedia=none",
            "data.books=none",
            f"data.{corpus}={location}",
            "beam.workers=1",
            *assignments,
        ]

        def cost(stage: str) -> Cost:
            return cost_of_children(lambda: build(Request([stage], set=settings, store=store)))

        if pairs:
            cost("cloze")
        return {stage: cost(stage) for stage in [f"segment-{corpus}", *["pairs"] * pairs]}

    def ours(self, dump: Path, workers: int = 1) -> Cost:
        small_slices = ["segment.slice_megabytes=0.008"] * (dump == self.tiny)  # So that start-up has every worker.
        return self.stages("wikipedia", dump, f"beam.workers={workers}", *small_slices)["segment-wikipedia"]


def side(measure: Callable[[Path], Cost], dump: Path, tiny: Path, megabytes: float) -> dict[str, float]:
    start_up = measure(tiny)
    work = measure(dump).less(start_up)
    return {
        "megabytes_per_cpu_second": megabytes / work.cpu,
        "cpu_seconds": work.cpu,
        "wall_seconds": work.wall,
        "start_up_cpu_seconds": start_up.cpu,
        "peak_megabytes": work.megabytes,
    }


def growth(small: Cost, large: Cost) -> dict[str, float]:
    """With start-up, which at these sizes cannot be subtracted exactly enough to divide by what is left."""
    return {
        "time": large.cpu / small.cpu,
        "memory": large.megabytes / small.megabytes,
        "peak_megabytes": large.megabytes,
    }


def cleanliness(bench: Bench, gold: Path) -> dict[str, Any]:
    once, funnel = bench.dump(1), Funnel()
    ours = list(sentences_in(str(once), once.stat().st_size, funnel=funnel))
    bench.peer("fastest_peers", once)
    theirs = (bench.scratch / "fastest_peers.txt").read_text("utf-8").splitlines()
    splitters = {
        "storycloze": lambda text: load_splitter("fast")(plain(text)),
        "blingfire": lambda text: text_to_sentences(text).splitlines(),
    }
    return {
        "storycloze": quality.faults(ours),
        "fastest_peers": quality.faults(theirs),
        "prose_kept": len(ours) / (len(ours) + funnel.dropped["sentences"].total()),
        "peers_sentences_found": quality.recall(ours, theirs),
        "boundary_f1": {name: quality.boundary_f1(gold, split) for name, split in splitters.items() if gold.exists()},
        "worst_growth_on_hostile_markup": max(quality.hostile_growth().values()),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--megabytes", type=float, default=100, help="of XML, at least")
    parser.add_argument("--gold", type=Path, help="gold sentences; default: DATA/../boundaries/gum.jsonl")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, Path(scratch))
        copies = int(arguments.megabytes * MEGABYTE // bench.copy_bytes) + 1
        dump, megabytes = bench.dump(copies), copies * bench.copy_bytes / 1e6
        measures: dict[str, Callable[[Path], Cost]] = {
            "storycloze": bench.ours,
            "two_workers": lambda path: bench.ours(path, 2),
        }
        for name in ("decompression", "fastest_peers", "usual_recipe"):
            measures[name] = partial(bench.peer, name)
        sides = {name: side(measure, dump, bench.tiny, megabytes) for name, measure in measures.items()}
        tenth = max(1, copies // 4)
        scaling = {"segment-wikipedia": growth(bench.ours(bench.dump(tenth)), bench.ours(bench.dump(10 * tenth)))}
        small, large = (bench.stages("books", bench.books(count), pairs=True) for count in (1, 10))
        scaling |= {stage: growth(small[stage], large[stage]) for stage in small}
        clean = cleanliness(bench, arguments.gold or Path(arguments.data).parent / "boundaries/gum.jsonl")
    ours = sides["storycloze"]
    ratios = {
        "usual_recipe": sides["usual_recipe"]["cpu_seconds"] / ours["cpu_seconds"],
        "fastest_peers": sides["fastest_peers"]["cpu_seconds"] / ours["cpu_seconds"],
        "times_decompression": ours["cpu_seconds"] / sides["decompression"]["cpu_seconds"],
        "two_workers": ours["wall_seconds"] / sides["two_workers"]["wall_seconds"],
    }
    figures = {"xml_megabytes": megabytes, **sides, "ten_times_the_input": scaling, "quality": clean, "ratios": ratios}
    record(arguments.out, ["apache-beam", "spacy", "pyarrow", "wikiextractor", "blingfire"], figures)


if __name__ == "__main__":
    main()
