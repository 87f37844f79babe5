"""A stand-in for the Docker Engine API. It records the containers that are requested, and runs none."""

from urllib.parse import parse_qs, urlparse

from tests.servers import Handler

NO_GPU = 'could not select device driver "" with capabilities: [[gpu]]'


class DockerStub(Handler):
    """Its server has the engine's `security` options, and all `containers` that were created."""

    def route(self):
        url = urlparse(self.path)
        self.query, parts = parse_qs(url.query), url.path.strip("/").split("/")
        if parts == ["version"]:
            return self.answer({"ApiVersion": "1.47"})
        if parts[-1] == "info":
            return self.answer({"SecurityOptions": self.server.security})
        _, kind, name, *action = parts
        if kind == "images":
            return self.answer({"Id": name})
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

    def attach(self, container):
        self.send_response(101)
        self.end_headers()

    def start(self, container):
        if container["HostConfig"].get("DeviceRequests"):
            return self.answer({"message": NO_GPU}, 500)
        return self.answer(None, 204)

    def stop(self, container):
        self.answer(None, 204)

    def remove(self, container):
        container["removed"] = True
        self.answer(None, 204)
