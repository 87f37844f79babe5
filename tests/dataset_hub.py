"""A stand-in for the data sets of the Hugging Face hub. It serves `repositories`: each one's contents by path."""

import hashlib
import io
import re
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd

from flows.config.data_folder import SAMPLE
from tests.servers import Handler, serving

COMMIT = "c0" * 20
CLOZE_COLUMNS = [
    "story_id",
    *(f"input_sentence_{number}" for number in range(1, 5)),
    "sentence_quiz1",
    "sentence_quiz2",
    "answer_right_ending",
]


class DatasetHub(Handler):
    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        hub.requests.append((path, self.headers))
        match = re.fullmatch(r"(/api|/cdn|)/datasets/([^/]+/[^/]+)(?:/(tree|resolve)/\w+/?(.*))?", path)
        if not match or match[2] not in hub.repositories:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        prefix, repository, action, name = match.groups()
        contents = hub.repositories[repository]
        if not action:
            return self.answer({"id": repository, "sha": COMMIT})
        if action == "tree":
            folders = {str(Path(name).parent) for name in contents} - {"."}
            entries = [{"type": "directory", "path": folder, "oid": COMMIT} for folder in folders]
            return self.answer(entries + [tree_entry(name, content) for name, content in contents.items()])
        if repository in hub.gated:
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if is_large(name) and not prefix:
            return self.reply(302, {"Location": f"{hub.url}/cdn{self.path}"})
        return self.send_file(hub.damaged.get(name, contents[name]))

    def reply(self, status, headers, length=0):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_file(self, content):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        ranged = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        self.reply(206 if start else 200, ranged, len(content) - start)
        self.wfile.write(content[start : self.server.stall_at])
        if len(content) > (self.server.stall_at or len(content)):
            self.rfile.read()  # Until the client has gone.


def is_large(name):
    return name.endswith(".parquet")


def tree_entry(name, content):
    blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
    if is_large(name):
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        return entry | {"oid": COMMIT, "lfs": lfs}
    return entry


def as_parquet(table):
    buffer = io.BytesIO()
    pd.DataFrame(table).to_parquet(buffer, index=False)
    return buffer.getvalue()


def sample_repositories():
    """The bundled sample, in the layouts that public code expects of each repository."""
    books = [{"short_book_title": path.stem, "text": path.read_text()} for path in sorted(Path(SAMPLE).glob("books/*"))]
    stories = pd.read_csv(f"{SAMPLE}/rocstories/stories.csv")
    lines = [" ".join(row[-5:]) for row in stories.itertuples()]
    articles = [{"id": "1", "title": "Tide", "text": "The tide is the rise of the sea. It is caused by the Moon."}]
    repositories = {
        "MoE-UNC/story_cloze": {
            f"data/{split}-00000-of-00001.parquet": as_parquet(
                pd.read_csv(f"{SAMPLE}/cloze/{split}.csv").set_axis(CLOZE_COLUMNS, axis=1)
            )
            for split in ("validation", "test")
        },
        "wza/roc_stories": {
            "ROCStories__spring2016.csv": stories[:16].to_csv(index=False).encode(),
            "ROCStories_winter2017.csv": stories[16:].to_csv(index=False).encode(),
            "roc_stories.py": b"import datasets",
        },
        "mintujupally/ROCStories": {
            "train.txt": "\n".join(lines[:24]).encode(),
            "test.txt": "\n".join(lines[24:]).encode(),
        },
        "emozilla/pg19-test": {"data/test-00000-of-00001-29a5.parquet": as_parquet(books)},
        "wikimedia/wikipedia": {
            "20231101.en/train-00000-of-00041.parquet": b"not wanted",
            "20231101.simple/train-00000-of-00001.parquet": as_parquet(articles),
        },
    }
    return {name: found | {"README.md": b"# A card", ".gitattributes": b"*"} for name, found in repositories.items()}


@contextmanager
def dataset_hub(monkeypatch):
    """Points the hub's client at the stand-in, in this process and in those that it starts."""
    state = {"repositories": sample_repositories(), "requests": [], "gated": set(), "damaged": {}, "stall_at": None}
    with serving(DatasetHub, **state) as hub:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in {"ENDPOINT": hub.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": 0}.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield hub
