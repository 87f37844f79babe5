"""Compares the speed, scaling and quality of the text pipelines with the tools that they replace.

Each tool in a comparison is called a side. A peer is a third-party tool, and `beside` is another checkout of this
project.
"""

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

from benchmarks import blind, quality
from benchmarks.measuring import Cost, command_line, cost_of_children, cost_of_stage, medians, record
from common import files
from common.text import normalize_text
from common.versions import ROOT
from flows.config.data_folder import SAMPLE
from flows.config.file_search import find_files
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
        self.data = data
        self.scratch = scratch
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
        """Writes a multistream dump that contains `copies` copies of the real pages."""
        return self._write(str(copies), self._streams * copies)

    def as_one_stream(self, dump: Path) -> Path:
        path = dump.with_name(f"single-{dump.name}")
        path.write_bytes(bz2.compress(bz2.decompress(dump.read_bytes())))
        return path

    def books(self, copies: int) -> Path:
        """Writes copies of the real books. Each copy permutes the alphabet, so that no copy is a duplicate."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        alphabet = string.ascii_lowercase.encode()
        for number, url in enumerate(find_files(f"{self.data}/books", "Check --data.")):
            for copy in range(copies):
                permutation = bytes.maketrans(alphabet, bytes(random.Random(copy).sample(alphabet, len(alphabet))))
                (folder / f"{copy}-{number}.txt").write_bytes(files.read_bytes(url).translate(permutation))
        return folder

    def peer(self, side: str, dump: Path) -> Cost:
        command = [sys.executable, "-m", "benchmarks.peers", side, str(dump), f"{self.scratch}/{side}.txt"]
        cost = cost_of_children(lambda: subprocess.run(command, check=True))
        if side != "decompression" and not Path(command[-1]).stat().st_size:
            raise SystemExit(f"{side} produced no sentences, so its time cannot be compared.")
        return cost

    def stages(self, names: list[str], *assignments: str, checkout: Path = ROOT) -> dict[str, Cost]:
        """Runs the real stages in order, through Beam and in a new store, and returns the cost of each."""
        store = tempfile.mkdtemp(dir=self.scratch)
        settings = ["data.wikipedia=none", "data.books=none", "beam.workers=1", *assignments]
        return {name: cost_of_stage(name, checkout, store=store, set=settings) for name in names}

    def ours(self, dump: Path, workers: int = 1, checkout: Path = ROOT) -> Cost:
        settings = [f"data.wikipedia={dump}", f"beam.workers={workers}"]
        if dump == self.tiny:
            settings.append("segment.slice_megabytes=0.008")  # Small slices give every worker some of the tiny dump.
        return self.stages(["segment-wikipedia"], *settings, checkout=checkout)["segment-wikipedia"]


def side(measure: Callable[[Path], Cost], dump: Path, tiny: Path, megabytes: float) -> dict[str, float]:
    """Measures one side of a comparison. The cost of a run on the tiny input is subtracted as start-up."""
    start_up = measure(tiny)
    total = measure(dump)
    without_start_up = total.less(start_up)
    return {
        "megabytes_per_cpu_second": megabytes / without_start_up.cpu,
        "cpu_seconds": without_start_up.cpu,
        "wall_seconds": without_start_up.wall,
        "start_up_cpu_seconds": start_up.cpu,
        "cpu_seconds_with_start_up": total.cpu,
        "peak_megabytes": without_start_up.megabytes,
    }


def race(bench: Bench, dump: Path, single_stream: Path, megabytes: float, beside: Path | None) -> dict[str, Any]:
    """Measures each side once on the dump, and returns the results with their ratios."""
    measures: dict[str, Callable[[Path], Cost]] = {
        "storycloze": bench.ours,
        "two_workers": partial(bench.ours, workers=2),
        **{name: partial(bench.peer, name) for name in ("decompression", "fastest_peers", "usual_recipe")},
    }
    if beside:
        measures["beside"] = partial(bench.ours, checkout=beside)
    sides = {name: side(measure, dump, bench.tiny, megabytes) for name, measure in measures.items()}
    for name in ("storycloze", "two_workers"):
        sides[f"{name}_single_stream"] = side(measures[name], single_stream, bench.tiny, megabytes)
    ours = sides["storycloze"]
    peers = sides["fastest_peers"]
    ratios = {
        "usual_recipe": sides["usual_recipe"]["cpu_seconds"] / ours["cpu_seconds"],
        "fastest_peers": peers["cpu_seconds"] / ours["cpu_seconds"],
        "fastest_peers_with_start_up": peers["cpu_seconds_with_start_up"] / ours["cpu_seconds_with_start_up"],
        "times_decompression": ours["cpu_seconds"] / sides["decompression"]["cpu_seconds"],
        "two_workers": ours["wall_seconds"] / sides["two_workers"]["wall_seconds"],
        "two_workers_single_stream": (
            sides["storycloze_single_stream"]["wall_seconds"] / sides["two_workers_single_stream"]["wall_seconds"]
        ),
    }
    return {**sides, "ratios": ratios}


def race_books(bench: Bench, beside: Path | None) -> dict[str, Any]:
    """Measures each side once on the real books. `ratio` compares with the faster of the two baselines."""
    books = Path(bench.data, "books")
    tiny = Path(SAMPLE, "books")

    def ours(folder: Path, checkout: Path = ROOT) -> Cost:
        return bench.stages(["segment-books"], f"data.books={folder}", checkout=checkout)["segment-books"]

    measures: dict[str, Callable[[Path], Cost]] = {"storycloze": ours}
    measures |= {name: partial(bench.peer, f"books_{name}") for name in ("blingfire", "sentencizer")}
    if beside:
        measures["beside"] = partial(ours, checkout=beside)
    megabytes = sum(path.stat().st_size for path in books.iterdir()) / 1e6
    sides = {name: side(measure, books, tiny, megabytes) for name, measure in measures.items()}
    ratios = {name: result["cpu_seconds"] / sides["storycloze"]["cpu_seconds"] for name, result in sides.items()}
    return {**sides, "ratios": ratios, "ratio": min(ratios["blingfire"], ratios["sentencizer"])}


def growth(small: Cost, large: Cost) -> dict[str, float]:
    """Returns the growth in time and memory. Start-up is included, as subtracting it is too noisy at these sizes."""
    return {
        "time": large.cpu / small.cpu,
        "memory": large.megabytes / small.megabytes,
        "peak_megabytes": large.megabytes,
    }


def scaling(bench: Bench, copies: int) -> dict[str, Any]:
    stages = ["segment-books", "cloze", "pairs"]
    small, large = (bench.stages(stages, f"data.books={bench.books(count)}") for count in (1, 10))
    return {
        "segment-wikipedia": growth(bench.ours(bench.dump(copies)), bench.ours(bench.dump(10 * copies))),
        **{stage: growth(small[stage], large[stage]) for stage in ("segment-books", "pairs")},
    }


def cleanliness(bench: Bench, gold: Path, sheet: Path | None) -> dict[str, Any]:
    single_copy_dump = bench.dump(1)
    funnel = Funnel()
    ours = list(sentences_in(str(single_copy_dump), single_copy_dump.stat().st_size, funnel=funnel))
    bench.peer("fastest_peers", single_copy_dump)
    theirs = (bench.scratch / "fastest_peers.txt").read_text("utf-8").splitlines()
    samples = {"storycloze": blind.draw(ours), "fastest_peers": blind.draw(theirs)}
    labels = blind.read_labels()
    if sheet:
        blind.write_sheet(sheet, list(samples.values()))
    splitters = {
        "storycloze": lambda text: load_splitter("fast")(normalize_text(text)),
        "blingfire": lambda text: text_to_sentences(text).splitlines(),
    }
    return {
        "sentences": {"storycloze": len(ours), "fastest_peers": len(theirs)},
        "model_labelled_sample": {name: blind.tally(sample, labels) for name, sample in samples.items()},
        "peers_clean_sentences_found": blind.found_in(ours, samples["fastest_peers"], labels),
        "prose_kept": len(ours) / (len(ours) + funnel.dropped["sentences"].total()),
        "boundary_f1": {name: quality.boundary_f1(gold, split) for name, split in splitters.items() if gold.exists()},
        "worst_growth_on_hostile_markup": max(quality.hostile_growth().values()),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--megabytes", type=float, default=100, help="minimum size of the dump's XML")
    parser.add_argument("--gold", type=Path, help="gold sentences; default: DATA/../boundaries/gum.jsonl")
    parser.add_argument("--beside", type=Path, help="another checkout, whose stage is timed as one more side")
    parser.add_argument("--sheet", type=Path, help="write the blind sample to this file, for labelling")
    arguments = parser.parse_args()
    gold = arguments.gold or Path(arguments.data).parent / "boundaries/gum.jsonl"
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, Path(scratch))
        copies = int(arguments.megabytes * MEGABYTE // bench.copy_bytes) + 1
        dump = bench.dump(copies)
        megabytes = copies * bench.copy_bytes / 1e6
        single_stream = bench.as_one_stream(dump)
        results = {
            "xml_megabytes": megabytes,
            **medians([race(bench, dump, single_stream, megabytes, arguments.beside) for _ in range(arguments.runs)]),
            "books": medians([race_books(bench, arguments.beside) for _ in range(arguments.runs)]),
            "ten_times_the_input": scaling(bench, max(1, copies // 4)),
            "quality": cleanliness(bench, gold, arguments.sheet),
        }
    results["ratios"]["books"] = results["books"].pop("ratio")
    record(arguments.out, ["apache-beam", "spacy", "pyarrow", "indexed-bzip2", "wikiextractor", "blingfire"], results)


if __name__ == "__main__":
    main()
