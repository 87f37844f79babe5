"""`storycloze fetch wikipedia`, against a mirror that drops connections."""

import hashlib
import json
import random

import pytest

from common.errors import InputError, StageError
from pipelines.wikipedia import fetching
from tests.helpers import storycloze
from tests.servers import Handler, serving

PARTS = {
    f"enwiki-20260101-pages-articles-multistream{n}.xml-p{n}p{n + 1}.bz2": random.Random(n).randbytes(5000)
    for n in (10, 2, 1)
}
FIRST, SECOND, _ = sorted(PARTS, key=lambda name: (len(name), name))


def status(state):
    listed = {name: {"size": len(data), "sha1": hashlib.sha1(data).hexdigest()} for name, data in PARTS.items()}
    listed |= {"multistream-index1.txt.bz2": {}, "../escape": {}}
    return json.dumps({"jobs": {"articlesmultistreamdump": {"status": state, "files": listed}}}).encode()


class Mirror(Handler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append((self.path.rpartition("/")[2], self.headers["Range"], self.headers["User-Agent"]))
        if self.path not in mirror.pages or mirror.refusals:
            return self.answer({}, mirror.refusals.pop() if mirror.refusals else 404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if mirror.ranges else 0
        data = mirror.pages[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return self.wfile.write(data[: mirror.drop_after if self.path.endswith("bz2") else None])


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(fetching, "RETRY_SECONDS", (0, 0, 0))
    pages = {
        "/enwiki/": b'<a href="20260101/">a</a><a href="20260201/">b</a><a href="latest/">c</a>',
        "/enwiki/20260101/dumpstatus.json": status("done"),
        "/enwiki/20260201/dumpstatus.json": status("in-progress"),
        **{f"/enwiki/20260101/{name}": data for name, data in PARTS.items()},
    }
    with serving(Mirror, pages=pages, requests=[], refusals=[], drop_after=None, ranges=True) as server:
        yield server


def fetch(mirror, folder):
    return list(fetching.download(fetching.list_parts(mirror.url, "20260101")[:1], folder, lambda done: None))


def test_the_command_takes_the_first_parts_of_the_newest_complete_dump(mirror, tmp_path):
    mirror.drop_after = 4000
    result = storycloze("fetch", "wikipedia", "--mirror", mirror.url, "--data", tmp_path, "--parts", 2)
    assert result.stdout.split() == [f"{tmp_path}/wikipedia/{name}" for name in (FIRST, SECOND)]
    assert "10.0 kB of 10.0 kB" in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*/*")} == {
        name: PARTS[name] for name in (FIRST, SECOND)
    }
    assert all(agent.startswith("storycloze/") for _, _, agent in mirror.requests)


def test_dropped_connections_and_a_busy_server_cost_no_byte_twice(mirror, tmp_path):
    mirror.drop_after, mirror.refusals = 1000, [429, 503]
    assert fetch(mirror, tmp_path)[0].read_bytes() == PARTS[FIRST]
    fetch(mirror, tmp_path)
    asked = [wanted for name, wanted, _ in mirror.requests if name == FIRST]
    assert asked == [None, "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"]


@pytest.mark.parametrize("ranges", [True, False])
def test_the_next_run_resumes(mirror, tmp_path, ranges):
    mirror.drop_after, mirror.ranges = 3000, False
    with pytest.raises(StageError, match="The same command resumes"):
        fetch(mirror, tmp_path)
    mirror.drop_after, mirror.ranges = None, ranges
    assert fetch(mirror, tmp_path)[0].read_bytes() == PARTS[FIRST]
    assert mirror.requests[-1][1] == "bytes=3000-"


def test_a_wrong_checksum_leaves_no_file(mirror, tmp_path):
    mirror.pages[f"/enwiki/20260101/{FIRST}"] = bytes(5000)
    with pytest.raises(StageError, match="SHA-1"):
        fetch(mirror, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("date", "message"), [("20260201", "no complete dump"), ("19990101", "no complete dump"), ("May", "YYYYMMDD")]
)
def test_a_date_with_no_dump(mirror, date, message):
    with pytest.raises(InputError, match=message):
        fetching.list_parts(mirror.url, date)
