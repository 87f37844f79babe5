"""An in-memory Cloud Storage bucket that delays every response. It implements only the API calls that gcsfs needs."""

import asyncio
import base64
import hashlib
import json
import multiprocessing
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from aiohttp import web

BUCKET = "bucket"
PAGE_SIZE = 1000
DELAY_SECONDS = 0.04


@cache
def _md5(content: bytes) -> str:
    return base64.b64encode(hashlib.md5(content).digest()).decode()


@dataclass
class Stored:
    """A file made of a head, a body repeated `repeats` times, and a tail, so that a huge file needs little memory."""

    head: bytes
    body: bytes = b""
    repeats: int = 0
    tail: bytes = b""
    generation: int = field(default_factory=time.time_ns)

    @property
    def size(self) -> int:
        return len(self.head) + len(self.body) * self.repeats + len(self.tail)

    def read(self, start: int, end: int) -> bytes:
        part = self.head[start:end]
        tail_start = self.size - len(self.tail)
        if (missing := min(end, tail_start) - start - len(part)) > 0:
            offset = (start + len(part) - len(self.head)) % len(self.body)
            part += (self.body * (missing // len(self.body) + 2))[offset : offset + missing]
        return part + self.tail[max(0, start - tail_start) : max(0, end - tail_start)]

    def metadata(self, name: str) -> dict[str, Any]:
        fields = {"name": name, "bucket": BUCKET, "size": str(self.size), "generation": str(self.generation)}
        if not self.repeats:  # Like a composite object, a large file has no MD5 hash.
            fields["md5Hash"] = _md5(self.head)
        return fields


class DelayedStore:
    def __init__(self, objects: dict[str, Stored], delay: float) -> None:
        self.objects = objects
        self.delay = delay
        self.counts: Counter[str] = Counter()
        self._parts: dict[str, bytes] = {}

    def serve(self, delayed: socket.socket, undelayed: socket.socket) -> None:
        """Serves both sockets. Requests on `delayed` are delayed and counted, and `/counts` returns the totals."""

        @web.middleware
        async def delay(request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> web.Response:
            if request.url.port != delayed.getsockname()[1]:
                return await handler(request)
            self.counts["requests"] += 1
            await asyncio.sleep(self.delay)
            response = await handler(request)
            self.counts["bytes_read"] += len(response.body or b"")
            return response

        app = web.Application(middlewares=[delay], client_max_size=2**30)
        objects = f"/storage/v1/b/{BUCKET}/o"
        app.add_routes(
            [
                web.get(objects, self._list),
                web.get(objects + "/{name:.+}", self._describe),
                web.post(objects + f"/{{name:.+}}/rewriteTo/b/{BUCKET}/o/{{target:.+}}", self._copy),
                web.delete(objects + "/{name:.+}", self._delete),
                web.get(f"/download{objects}" + "/{name:.+}", self._download),
                web.post(f"/upload{objects}", self._upload),
                web.post("/parts/{name:.+}", self._upload_part),
                web.get("/counts", self._counts),
            ]
        )
        web.run_app(app, sock=[delayed, undelayed], print=None, access_log=None)

    def _requested_object(self, request: web.Request) -> tuple[str, Stored]:
        if (name := request.match_info["name"]) not in self.objects:
            raise web.HTTPNotFound
        return name, self.objects[name]

    async def _list(self, request: web.Request) -> web.Response:
        prefix = request.query.get("prefix", "")
        after = request.query.get("pageToken", "")
        names = {name for name in self.objects if name.startswith(prefix)}
        if request.query.get("delimiter"):
            names = {prefix + "".join(name.removeprefix(prefix).partition("/")[:2]) for name in names}
        rest = sorted(name for name in names if name > after)
        page = rest[: min(PAGE_SIZE, int(request.query.get("maxResults", PAGE_SIZE)))]
        answer: dict[str, Any] = {
            "kind": "storage#objects",
            "items": [self.objects[name].metadata(name) for name in page if name in self.objects],
            "prefixes": [name for name in page if name not in self.objects],
        }
        if len(page) < len(rest):
            answer["nextPageToken"] = page[-1]
        return web.json_response(answer)

    async def _describe(self, request: web.Request) -> web.Response:
        name, stored = self._requested_object(request)
        return web.json_response(stored.metadata(name))

    async def _copy(self, request: web.Request) -> web.Response:
        self.objects[request.match_info["target"]] = self._requested_object(request)[1]
        return web.json_response({"done": True})

    async def _delete(self, request: web.Request) -> web.Response:
        del self.objects[self._requested_object(request)[0]]
        return web.Response(status=204)

    async def _download(self, request: web.Request) -> web.Response:
        stored = self._requested_object(request)[1]
        start, end, _ = request.http_range.indices(stored.size)
        return web.Response(body=stored.read(start, end))

    async def _upload(self, request: web.Request) -> web.Response:
        if request.query["uploadType"] == "resumable":
            name = (await request.json())["name"]
            self._parts[name] = b""
            return web.Response(headers={"Location": f"{request.url.origin()}/parts/{name}"})
        body = await request.read()
        # The multipart body starts with its boundary. Each part has headers, a blank line and its content.
        parts = body.split(b"\n" + body.partition(b"\n")[0])[:2]
        metadata_json, content = (part.partition(b"\n\n")[2] for part in parts)
        name = json.loads(metadata_json)["name"]
        if request.query.get("ifGenerationMatch") == "0" and name in self.objects:
            raise web.HTTPPreconditionFailed
        self.objects[name] = Stored(content)
        return web.json_response(self.objects[name].metadata(name))

    async def _upload_part(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        self._parts[name] += await request.read()
        if len(self._parts[name]) < int(request.headers["Content-Range"].rpartition("/")[2]):
            return web.Response(status=308, headers={"Range": f"bytes=0-{len(self._parts[name]) - 1}"})
        self.objects[name] = Stored(self._parts.pop(name))
        return web.json_response(self.objects[name].metadata(name))

    async def _counts(self, request: web.Request) -> web.Response:
        return web.json_response(self.counts)


@contextmanager
def delayed_store(objects: dict[str, Stored]) -> Iterator[list[str]]:
    """Starts the server, and yields two addresses: one that delays requests and one that does not."""
    with socket.create_server(("127.0.0.1", 0)) as delayed, socket.create_server(("127.0.0.1", 0)) as undelayed:
        serve = DelayedStore(objects, DELAY_SECONDS).serve
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(delayed, undelayed))
        server.start()
        try:
            yield [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in (delayed, undelayed)]
        finally:
            server.kill()
            server.join()
