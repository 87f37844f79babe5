"""What the launcher needs at Wikipedia's size: planning the work, and judging synthetic document records."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import command_line, record
from common import files
from pipelines.pairs.fingerprints import SKETCH_BINS
from pipelines.pairs.stage import judge
from pipelines.pairs.verdicts import BRIEF_BINS, LONG_LETTERS, RECORD, Verdict
from pipelines.reading.limits import MEGABYTE
from pipelines.reading.slices import plan
from pipelines.settings import PairsSettings, SegmentSettings

XML_BYTES = 110 * 10**9
SHARDS = 6500
# Of each shard's documents: those that copy one of the first shard's, exactly and nearly, and the long ones.
COPIES, LONG_SHARE = 10, 0.04


def plan_a_dump(scratch: Path) -> int:
    """How many work items a file of that size gives. It is sparse, so it takes no room."""
    with (scratch / "dump.xml").open("wb") as dump:
        dump.write(b"<mediawiki>")
        dump.truncate(XML_BYTES)
    found = [{"url": dump.name, "size": XML_BYTES, "digest": ""}]
    return len(plan(found, int(SegmentSettings().slice_megabytes * MEGABYTE)))


def write_records(work: Path, size: int) -> dict[str, int]:
    random, first = np.random.default_rng(0), None
    names = [f"wikipedia-{number:05}" for number in range(SHARDS)]
    for name in names:
        records, long = np.zeros(size, RECORD), int(LONG_SHARE * size)
        records["id"] = random.integers(2**64, size=size, dtype=np.uint64)
        records["letters"] = random.integers(100, LONG_LETTERS, size)
        records["letters"][size - long :] += LONG_LETTERS
        records["brief"] = random.integers(256, size=(size, BRIEF_BINS))
        if first is None:
            first = records
        else:
            records[:COPIES] = first[:COPIES]
            records["brief"][COPIES : 2 * COPIES, : BRIEF_BINS * 4 // 5] = first["brief"][
                :COPIES, : BRIEF_BINS * 4 // 5
            ]
            records["letters"][COPIES : 2 * COPIES] = 50
        files.write_bytes(f"{work}/records/{name}", records.tobytes())
        files.write_bytes(
            f"{work}/sketches/{name}", random.integers(2**32, size=(long, SKETCH_BINS), dtype="<u4").tobytes()
        )
    return dict.fromkeys(names, size)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--documents", type=int, default=7_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        documents = write_records(Path(scratch), -(-arguments.documents // SHARDS))
        began = time.perf_counter()
        items = plan_a_dump(Path(scratch))
        judge(scratch, documents, PairsSettings())
        seconds = time.perf_counter() - began
        verdicts = b"".join(path.read_bytes() for path in Path(scratch).glob("verdicts/*"))
    figures = {
        "work_items": items,
        "documents": len(verdicts),
        "planted_of_each_kind": COPIES * (SHARDS - 1),
        "verdicts": {verdict.name.lower(): verdicts.count(verdict) for verdict in Verdict},
        "seconds": seconds,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }
    record(arguments.out, ["numpy"], figures)


if __name__ == "__main__":
    main()
