import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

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
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)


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
    from flows.configuration.sources import SAMPLE

    return shutil.copytree(SAMPLE, tmp_path / "data")


@pytest.fixture
def in_process():
    from tests.in_process import stages_in_process

    with stages_in_process():
        yield


@pytest.fixture
def command(capsys, in_process):
    """Runs the command line in this process, and gives what it printed. Bad input raises."""
    from flows.cli import app

    def command(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    return command
