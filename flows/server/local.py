"""A Prefect server on loopback, for one run or for `storycloze serve`."""

import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.logging.handlers import APILogHandler
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from common.errors import InputError, StageError
from common.redaction import redact
from flows.engine.process import Process

HOST = "127.0.0.1"
# The environment variable that holds a flow's working directory, against which relative paths are resolved.
WORKDIR_ENV = "STORYCLOZE_FOLDER"
START_SECONDS = 300
STOP_SECONDS = 10


@contextmanager
def ensure_server() -> Iterator[None]:
    """Connects to the server in Prefect's settings. If none is configured, starts a temporary one."""
    if not (api := get_current_settings().api.url):
        with local_server(port=0, ui=False):
            yield
        return
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(
                f"No Prefect server answers at {redact(api)} ({type(error).__name__}). Start the server, or unset "
                "PREFECT_API_URL to run with a temporary server."
            )
    yield


@contextmanager
def local_server(port: int, ui: bool) -> Iterator[str]:
    """Runs `prefect server start`, and yields the server's URL. Runs are kept in Prefect's default database."""
    port = available_port(port)
    home = get_current_settings().home
    url = f"http://{HOST}:{port}"
    command = ["prefect", "--no-prompt", "server", "start", f"--host={HOST}", f"--port={port}", "--log-level=WARNING"]
    # Without the UI, the server is temporary. It must not start scheduled runs, and need not register Prefect's blocks.
    command += ["--ui"] if ui else ["--no-ui", "--no-scheduler", "--no-late-runs"]
    environment = {"PREFECT_API_URL": f"{url}/api", "PREFECT_API_BLOCKS_REGISTER_ON_START": str(ui)}
    # Enable log streaming with the UI. Without it, `prefect deployment run --watch` shows no log.
    environment |= {f"PREFECT_SERVER_LOGS_STREAM_{part}_ENABLED": str(ui) for part in ("OUT", "PUBLISHING")}
    with ExitStack() as stack:
        with FileLock(home / "storycloze.lock"):  # One start at a time: concurrent migrations corrupt a new database.
            server = Process(command, environment, fork=False)
            stack.callback(server.stop, STOP_SECONDS)
            _wait_until_ready(server, url)
        stack.enter_context(temporary_settings({PREFECT_API_URL: f"{url}/api"}))
        stack.callback(APILogHandler().flush)
        yield url


def _wait_until_ready(server: Process, url: str) -> None:
    last_lines: deque[str] = deque(maxlen=30)
    threading.Thread(target=last_lines.extend, args=[server.lines()], daemon=True).start()
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.wait(0.1) is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                client.get(f"{url}/api/health").raise_for_status()
                return
    raise StageError("\n".join(["The Prefect server did not start:", *last_lines]))


def available_port(port: int = 0) -> int:
    """Returns the port if it is free. For port 0, returns any free port."""
    try:
        with socket.create_server((HOST, port)) as listener:
            return listener.getsockname()[1]
    except (OSError, OverflowError):
        raise InputError(
            f"Port {port} is in use or not allowed. Stop the program that uses it, or choose another port with --port."
        ) from None
