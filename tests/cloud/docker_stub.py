"""A stand-in for the Docker Engine API. It really executes a container's command, though without isolation."""

import os
import struct
import subprocess
import sys
from urllib.parse import parse_qs, urlparse

from tests.servers import Handler

NO_GPU = 'could not select device driver "" with capabilities: [[gpu]]'


class DockerStub(Handler):
    """It has `images`, each a folder of code by name, its `security` options, and all `containers` made."""

    def route(self):
        url = urlparse(self.path)
        self.query, parts = parse_qs(url.query), url.path.strip("/").split("/")
        if parts == ["version"]:
            return self.answer({"ApiVersion": "1.47"})
        if parts[-1] == "info":
            return self.answer({"SecurityOptions": self.server.security})
        _, kind, name, *action = parts
        if kind == "images":
            return self.answer({"Id": name}) if name in self.server.images else self.missing(f"image: {name}")
        if name == "create":
            container = {**self.body(), "Id": str(len(self.server.containers)), "Name": self.query["name"][0]}
            self.server.containers.append(container)
            return self.answer({"Id": container["Id"]}, 201)
        for container in self.server.containers:
            if name in (container["Id"], container["Name"]) and "removed" not in container:
                return getattr(self, action[0] if action else "remove")(container)
        return self.missing(f"container: {name}")

    do_GET = do_POST = do_DELETE = route

    def missing(self, what):
        self.answer({"message": f"No such {what}"}, 404)

    def json(self, container):
        self.answer({"Id": container["Id"], "Config": {"Tty": False}})

    def start(self, container):
        if container["HostConfig"].get("DeviceRequests"):
            return self.answer({"message": NO_GPU}, 500)
        environment = dict(assignment.split("=", 1) for assignment in container["Env"])
        environment |= {"PYTHONPATH": str(self.server.images[container["Image"]]), "PATH": os.environ["PATH"]}
        command = [sys.executable, *container["Cmd"][1:]]
        container["process"] = subprocess.Popen(
            command, env=environment, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        return self.answer(None, 204)

    def logs(self, container):
        self.send_response(200)
        self.end_headers()
        # Frames need not end where lines do.
        while chunk := container["process"].stdout.read1(100):
            self.wfile.write(struct.pack(">BxxxL", 1, len(chunk)) + chunk)

    def wait(self, container):
        status = container["process"].wait()
        self.answer({"StatusCode": status if status >= 0 else 128 - status})

    def stop(self, container):
        if process := container.get("process"):
            process.terminate()
            process.wait(int(self.query["t"][0]))
        self.answer(None, 204)

    def remove(self, container):
        container["removed"] = True
        self.answer(None, 204)
