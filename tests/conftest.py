import logging
import os
import shutil
import signal
import sys
import tempfile
from functools import cache
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.store_fixtures", "tests.study_fixtures"]

os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_HOME=tempfile.mkdtemp(prefix="prefect-"),
    HF_HUB_OFFLINE="1",
    # So that no model which this machine has downloaded takes part.
    HF_HUB_CACHE=os.devnull,
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    # Tests run two at a time.
    OMP_NUM_THREADS="1",
)
os.environ.pop("PREFECT_API_URL", None)
# Each of several hundred processes would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A script's background job ignores SIGINT and `nohup` SIGHUP, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# A stage that runs in a test's process logs its notes here, and Beam silences the root logger.
logging.getLogger("storycloze").setLevel(logging.WARNING)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "built" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A store with the whole pipeline built from the sample. Tests that change it take `store`."""
    from filelock import FileLock

    from tests.helpers import build

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "built"
    with FileLock(f"{folder}.lock"):
        build(folder)
    return folder


@pytest.fixture
def store(built, tmp_path):
    return shutil.copytree(built, tmp_path / "store")


@pytest.fixture
def data(tmp_path):
    """A copy of the sample."""
    from flows.config.data_folder import SAMPLE

    return shutil.copytree(SAMPLE, tmp_path / "data")


@pytest.fixture
def read(tmp_path):
    """The sentences of a file with this content. Its name says nothing."""
    from pipelines.preview import sentences_in

    def read(content, funnel=None):
        path = tmp_path / "corpus"
        size = path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(sentences_in(str(path), size, funnel=funnel))

    return read


@pytest.fixture
def in_process():
    from tests.in_process import stages_in_process

    with stages_in_process():
        yield


@pytest.fixture
def command(capsys, in_process):
    """Runs the command line in this process, and gives what it printed. Bad input raises."""
    from flows.cli.main import app

    def command(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    return command


@pytest.fixture
def toy(tmp_path, monkeypatch, in_process):
    """Replaces the graph by that of `tests.toy`, and gives the folder of its source, which a test may edit."""
    from tests.toy import FILES, OUTPUTS, toy_graph

    root = tmp_path / "toy"
    (root / "model").mkdir(parents=True)
    for name, source in FILES.items():
        (root / name).write_text(source)
    monkeypatch.setattr("model.__path__", [*sys.modules["model"].__path__, str(root / "model")])
    monkeypatch.setattr("flows.store.code_digests.ROOT", root)
    monkeypatch.setattr("flows.engine.plan.build_graph", toy_graph)
    monkeypatch.setattr("flows.graph.build.declared_outputs", OUTPUTS.get)
    return root / "model"


@cache
def start_fork_server():
    """The first plan decides what the fork server imports, and it serves every later test."""
    from flows.engine.jobs import preload_libraries
    from tests.helpers import plan

    preload_libraries(plan("memory://unused").stages)


def pytest_runtest_setup(item):
    # A GPU machine may lack Beam, without which the whole pipeline cannot be planned.
    if item.get_closest_marker("slow") and find_spec("apache_beam"):
        start_fork_server()
