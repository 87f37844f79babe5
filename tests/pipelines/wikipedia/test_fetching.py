"""`storycloze fetch wikipedia`, against a mirror that drops connections."""

import hashlib
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from common.errors import InputError, StageError
from pipelines.wikipedia import fetching, releases
from pipelines.wikipedia.mirror import Mirror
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


class Site(Handler):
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
    monkeypatch.setattr("pipelines.wikipedia.mirror.RETRY_SECONDS", (0, 0, 0))
    pages = {
        "/enwiki/": b'<a href="20260101/">a</a><a href="20260201/">b</a><a href="latest/">c</a>',
        "/enwiki/20260101/dumpstatus.json": status("done"),
        "/enwiki/20260201/dumpstatus.json": status("in-progress"),
        **{f"/enwiki/20260101/{name}": data for name, data in PARTS.items()},
    }
    with serving(Site, pages=pages, requests=[], refusals=[], drop_after=None, ranges=True) as server:
        yield server


def fetch(mirror, folder, date="20260101"):
    site = Mirror(mirror.url)
    parts = releases.list_parts(site, date, count=1)
    return [fetching.download(site, part, folder, lambda done: None) for part in parts]


@pytest.fixture
def exported(mirror):
    """Last month's export is complete, and this month's has no checksums yet."""
    this_month = datetime.now(UTC).replace(day=1)
    for month in (this_month, this_month - timedelta(1)):
        date = f"{month:%Y-%m}-01"
        folder = f"/other/mediawiki_content_current/enwiki/{date}/xml/bzip2"
        parts = {f"enwiki-{date}-p{n}p{n + 1}.xml.bz2": random.Random(n).randbytes(3000) for n in (100, 20, 3)}
        mirror.pages |= {f"{folder}/{name}": data for name, data in parts.items()}
    marks = zip(("  ", " *", "  ./"), parts.items(), strict=True)
    lines = [f"{hashlib.sha256(data).hexdigest()}{mark}{name}\n" for mark, (name, data) in marks]
    mirror.pages[f"{folder}/SHA256SUMS"] = "".join(lines).encode()
    return folder, date, dict(reversed(parts.items()))


@pytest.mark.slow
def test_the_default_is_the_newest_complete_export(mirror, exported, tmp_path):
    _, _, parts = exported
    mirror.drop_after, options = 2000, ["--mirror", mirror.url, "--data", tmp_path]
    result = storycloze("fetch", "wikipedia", *options, "--contact", "me@example.org")
    assert [(path.name, path.read_bytes()) for path in map(Path, result.stdout.split())] == list(parts.items())
    assert all("(me@example.org; " in agent for _, _, agent in mirror.requests)
    result = storycloze("fetch", "wikipedia", *options, "--source=dumps", "--parts=1")
    assert result.stdout.strip().endswith(FIRST)
    assert "from another release" in result.stderr


def test_an_export_is_checked_against_its_sha256sums(mirror, exported, tmp_path):
    folder, date, parts = exported
    for spelling in (date, date[:7], date.replace("-", "")):
        assert [path.name for path in fetch(mirror, tmp_path / spelling, spelling)] == list(parts)[:1]
    mirror.pages[f"{folder}/{next(iter(parts))}"] = bytes(3000)
    with pytest.raises(StageError, match="SHA-256"):
        fetch(mirror, tmp_path / "altered", date)
    mirror.pages[f"{folder}/SHA256SUMS"] += b"a" * 64 + b"  ../escape.xml.bz2"
    with pytest.raises(InputError, match="escape"):
        fetch(mirror, tmp_path / "altered", date)
    assert not list((tmp_path / "altered").iterdir())


@pytest.mark.slow
def test_the_command_takes_the_first_parts_of_the_newest_dump_where_there_is_no_export(mirror, tmp_path):
    mirror.drop_after = 4000
    result = storycloze("fetch", "wikipedia", "--mirror", mirror.url, "--data", tmp_path, "--parts", 2)
    assert result.stdout.split() == [f"{tmp_path}/wikipedia/{name}" for name in (FIRST, SECOND)]
    assert "10.0 kB of 10.0 kB" in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*/[!.]*")} == {
        name: PARTS[name] for name in (FIRST, SECOND)
    }
    recorded = json.loads((tmp_path / "wikipedia/.sources.json").read_text())["files"]
    assert {name: (origin["url"], origin["sha256"]) for name, origin in recorded.items()} == {
        name: (f"{mirror.url}/enwiki/20260101/{name}", hashlib.sha256(PARTS[name]).hexdigest())
        for name in (FIRST, SECOND)
    }
    assert result.stderr.splitlines()[-1].endswith(f"storycloze run --data {tmp_path}")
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
    with pytest.raises(StageError, match="Run the same command again to resume"):
        fetch(mirror, tmp_path)
    mirror.drop_after, mirror.ranges = None, ranges
    assert fetch(mirror, tmp_path)[0].read_bytes() == PARTS[FIRST]
    assert mirror.requests[-1][1] == "bytes=3000-"


def test_a_file_of_the_user_is_not_overwritten(mirror, tmp_path):
    (tmp_path / FIRST).write_bytes(b"mine")
    with pytest.raises(InputError, match="never overwrites"):
        fetch(mirror, tmp_path)
    assert (tmp_path / FIRST).read_bytes() == b"mine"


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
        releases.list_parts(Mirror(mirror.url), date)


def test_a_mirror_with_no_release_is_told_what_it_must_hold(mirror):
    mirror.pages.clear()
    with pytest.raises(InputError, match="Set --mirror to the folder that contains"):
        releases.list_parts(Mirror(mirror.url), None)
