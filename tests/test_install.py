"""The wheel, the lock file, and `make install`, which runs with real pip, uv and conda against stand-in indexes."""

import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from flows.server.local import available_port
from flows.store.keys import Recipe
from scripts.install import TAGGER, TAGGER_VERSION
from scripts.make_venv import THIS_VERSION
from tests.helpers import BIN, ROOT, TINY_OPTIONS, contents
from tests.indexes import Files, add_conda_model, add_wheel
from tests.servers import serving

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHONS = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30)))
without_a_driver = pytest.mark.skipif(
    sys.platform != "linux" or Path("/proc/driver/nvidia").exists(), reason="needs Linux with no NVIDIA driver"
)


def test_a_wheel_holds_all_that_a_run_needs(built, store, tmp_path):
    """Every stage's key, which covers its code, the presets and the sample, is the same as in the checkout."""
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT], check=True)
    script = "from flows.cli import main; print(main.__file__); main.main()"
    command = [sys.executable, "-c", script, "status", "--store", store, *TINY_OPTIONS]
    environment = {**os.environ, "PYTHONPATH": str(site)}
    where, *lines = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()
    assert where.startswith(str(site))
    assert [line.split()[:2] for line in lines] == [[stage, "cached"] for stage in contents(built)]


def pins(python):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    locked = [Requirement(line) for line in lines if not line.startswith("#")]
    environment = {"python_version": python, "python_full_version": f"{python}.0", "sys_platform": "linux"}
    return [(pin.name, str(pin.specifier)) for pin in locked if not pin.marker or pin.marker.evaluate(environment)]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_lock_file_has_one_version_of_each_library_and_the_same_on_every_python(python):
    """Beam's cloud extra needs a newer google-apitools from Python 3.13 on. No cache key has that library."""
    locked = dict(pins(python))
    oldest = dict(pins(PYTHONS[0]))
    assert len(locked) == len(pins(python))
    assert {Requirement(line).name.lower() for line in PROJECT["dependencies"]} <= locked.keys()
    different = {name for name, version in locked.items() if oldest.get(name) != version}
    assert different == (set() if python in ("3.11", "3.12") else {"google-apitools"})


def test_ci_tests_the_newest_supported_python():
    assert f"python={PYTHONS[-1]} " in (ROOT / ".ci/run").read_text()


def test_the_build_of_torch_is_no_part_of_a_cache_key():
    keys = {Recipe(libraries={"torch": version}).key for version in ("2.13.0", "2.13.0+cpu", "2.13.0+cu126")}
    assert len(keys) == 1


@dataclass
class Checkout:
    """The real Makefile and scripts around a project that needs only torch, on a machine with few programs."""

    folder: Path
    programs: Path
    url: str

    def make(self, *arguments, status=0):
        environment = {
            "PATH": str(self.programs),
            "HOME": str(self.programs.parent),
            "PIP_CONFIG_FILE": str(self.programs.parent / "pip.conf"),
            "TORCH_CPU_INDEX": f"{self.url}/cpu",
            "TAGGER_URL": f"{self.url}/releases/en-core-web-sm/{TAGGER}-{TAGGER_VERSION}-py3-none-any.whl",
            "CONDA_CHANNEL_ALIAS": self.url,
            "MAMBA_CHANNEL_ALIAS": self.url,
            "CONDA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false",
            "UV_HTTP_RETRIES": "0",
        }
        command = ["make", "--silent", *arguments]
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert result.stdout == ""
        return result.stderr

    def add_program(self, name, script):
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def installed(self):
        site = self.folder / f".venv/lib/python{THIS_VERSION}/site-packages"
        return {package.name: package.version for package in metadata.distributions(path=[str(site)])}


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    add_wheel(folder / "pypi", "uv", "1", script=f'#!/bin/sh\nexec "{BIN}/uv" "$@"\n')
    add_wheel(folder / "pypi", "torch", "2.13.0", ["cuda_libraries", "sympy"])
    for name in ("cuda_libraries", "sympy", "transformers", "s3fs"):
        add_wheel(folder / "pypi", name, "1")
    add_wheel(folder / "pypi", "s3fs", "2")
    add_wheel(folder / "cpu", "torch", "2.13.0+cpu", ["sympy"])
    add_wheel(folder / "cpu", "sympy", "0.9")  # PyTorch's index has old copies of other packages.
    add_wheel(folder / "outdated", "torch", "2.12.0+cpu")
    add_wheel(folder / "releases", TAGGER, TAGGER_VERSION)
    add_conda_model(folder / "conda-forge", TAGGER, TAGGER_VERSION)
    with serving(Files, folder=folder) as server:
        yield server.url


PYPROJECT = f"""
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "tiny"
version = "1"
requires-python = "{PROJECT["requires-python"]}"
dependencies = ["torch"]
optional-dependencies = {{ lm = ["transformers"], s3 = ["s3fs"] }}
"""


@pytest.fixture
def fresh(indexes, tmp_path):
    folder = tmp_path / "my checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copytree(ROOT / "docker", folder / "docker")
    shutil.copy(ROOT / "Makefile", folder)
    (folder / "constraints.txt").write_text("s3fs==1\ntorch==2.13.0\n")
    (folder / "pyproject.toml").write_text(PYPROJECT)
    wheel = add_wheel(tmp_path, "tiny", "1")
    (folder / "backend.py").write_text(
        f"import shutil\ndef build_editable(to, *_, **__):\n    shutil.copy('{wheel}', to)\n    return '{wheel.name}'\n"
    )
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {indexes}/pypi\n")
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("make", "sh", "sed", "touch", "echo", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    checkout = Checkout(folder, programs, indexes)
    checkout.add_program("python3", f'exec "{sys.executable}" "$@"')
    return checkout


@pytest.fixture
def checkout(fresh):
    """Has a `.venv` that borrows pip and uv, since installing them takes seconds."""
    fresh.make(".venv/pyvenv.cfg")
    site = fresh.folder / f".venv/lib/python{THIS_VERSION}/site-packages"
    (site / "pip").symlink_to(metadata.distribution("pip").locate_file("pip"))
    (fresh.folder / ".venv/bin/uv").write_text(f'#!/bin/sh\nexec "{BIN}/uv" "$@"\n')
    (fresh.folder / ".venv/bin/uv").chmod(0o755)
    return fresh


def pretend_python(checkout, version):
    """Makes `python3` report another version number."""
    code = (
        "import argparse, collections, runpy, sys, venv; sys.argv.pop(0); "
        f"sys.version_info = collections.namedtuple('V', 'major minor')(*{tuple(map(int, version.split('.')))}); "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    checkout.add_program("python3", f'exec "{sys.executable}" -c "{code}" "$@"')


@pytest.mark.slow
@without_a_driver
def test_a_first_install_after_a_failed_one_has_the_extras_the_lock_file_the_tagger_and_no_cuda(fresh):
    fresh.make(".venv/pyvenv.cfg")
    for stamp in ("bin/uv", "runs"):
        (fresh.folder / ".venv" / stamp).touch()
    (fresh.folder / ".venv/bin/activate").unlink()
    assert "CPU build: about 0.2 GB" in fresh.make(".venv/runs", "install", "EXTRAS=lm,s3")
    installed = fresh.installed()
    expected = {"torch": "2.13.0+cpu", "sympy": "1", "transformers": "1", "s3fs": "1", TAGGER: TAGGER_VERSION}
    assert installed.items() >= expected.items()
    assert "cuda_libraries" not in installed
    assert fresh.make(".venv/runs") == ""


@pytest.mark.slow
@without_a_driver
@pytest.mark.parametrize("index", ["closed", "outdated"])
def test_torch_comes_from_the_configured_index_if_the_cpu_index_does_not_supply_it(checkout, index):
    url = f"http://127.0.0.1:{available_port()}" if index == "closed" else f"{checkout.url}/{index}"
    assert "GB to download" in checkout.make("install", f"TORCH_CPU_INDEX={url}")
    assert checkout.installed().items() >= {"torch": "2.13.0", "cuda_libraries": "1"}.items()


@pytest.mark.slow
@without_a_driver
@pytest.mark.parametrize("reason", ["driver", "request"])
def test_the_cuda_build_replaces_the_cpu_build(checkout, reason):
    checkout.make("install")
    if reason == "driver":
        checkout.add_program("nvidia-smi", "")
    checkout.make("install", *(["TORCH_CPU_INDEX="] if reason == "request" else []))
    assert checkout.installed().items() >= {"torch": "2.13.0", "cuda_libraries": "1"}.items()


@pytest.mark.slow
@pytest.mark.parametrize("program", ["conda", "micromamba"])
def test_the_tagger_comes_from_conda_forge(checkout, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    (checkout.programs / program).symlink_to(shutil.which(program))
    said = checkout.make("install", f"TAGGER_URL={checkout.url}/gone.whl")
    assert TAGGER in checkout.installed(), said


@pytest.mark.slow
def test_a_missing_tagger_is_not_fatal_and_is_tried_again_on_request(checkout):
    checkout.add_program("conda", "echo No channel >&2; exit 1")
    said = checkout.make(".venv/runs", f"TAGGER_URL={checkout.url}/gone/{TAGGER}-1-py3-none-any.whl")
    assert "No channel" in said
    assert "Continuing without the tagger" in said
    assert checkout.make(".venv/runs") == ""
    assert "torch" not in checkout.make("install")
    assert TAGGER in checkout.installed()


@pytest.mark.slow
def test_a_failed_install_leaves_no_stamp(checkout):
    (checkout.folder / "constraints.txt").write_text("torch==1.0\n")
    assert "Run make again" in checkout.make(".venv/runs", status=2)
    assert not (checkout.folder / ".venv/runs").exists()


def test_an_unknown_extra_is_rejected(checkout):
    assert "no extra named 'llm'. Choose from lm, s3." in checkout.make("install", "EXTRAS=s3,llm", status=2)


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_an_unsupported_python_creates_nothing_and_is_told_what_to_type(fresh, version):
    pretend_python(fresh, version)
    said = fresh.make("demo", status=2)
    assert "needs Python 3.11 to 3.14" in said
    assert "uv python install 3.14" in said
    (fresh.programs / f"python{THIS_VERSION}").symlink_to(Path(sys.executable).resolve())
    assert f"make demo PYTHON=python{THIS_VERSION}\n" in fresh.make("demo", status=2)
    assert not (fresh.folder / ".venv").exists()


def test_a_python_without_ensurepip_is_told_debians_package(fresh, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ensurepip'] = None")
    said = fresh.make("demo", f"PYTHON=PYTHONPATH={tmp_path} python3", status=2)
    assert f"sudo apt install python{THIS_VERSION}-venv" in said
    assert not (fresh.folder / ".venv").exists()


def test_a_conda_environment_is_not_deleted(fresh):
    (fresh.folder / ".venv/conda-meta").mkdir(parents=True)
    assert "is a conda environment" in fresh.make("demo", status=2)
    assert (fresh.folder / ".venv/conda-meta").exists()


def test_a_working_venv_is_kept_whatever_the_default_python_is(checkout):
    pretend_python(checkout, "3.10")
    assert checkout.make(".venv/pyvenv.cfg") == ""
    checkout.make(".venv/pyvenv.cfg", "PYTHON=python3", status=2)
    assert (checkout.folder / ".venv/bin/uv").exists()


@pytest.mark.parametrize("fault", ["old", "other", "lost", "upgraded", "moved", "link"])
def test_an_unusable_venv_is_replaced(checkout, fault):
    venv = checkout.folder / ".venv"
    arguments = []
    if fault in ("old", "other", "lost"):
        (venv / "bin/python").unlink()
    if fault in ("old", "other"):
        version = "3.10" if fault == "old" else next(python for python in PYTHONS if python != THIS_VERSION)
        checkout.add_program("another", f"echo {version}")
        (venv / "bin/python").symlink_to(checkout.programs / "another")
        (venv / f"lib/python{version}").mkdir()
    if fault == "other":
        arguments = ["PYTHON=python3"]
    if fault == "upgraded":
        (venv / f"lib/python{THIS_VERSION}").rename(venv / "lib/python3.9")
    if fault == "moved":
        checkout.folder = checkout.folder.rename(checkout.folder.with_name("elsewhere"))
    if fault == "link":
        shutil.rmtree(venv)
        venv.symlink_to(checkout.programs)
    assert "Creating .venv" in checkout.make(".venv/pyvenv.cfg", *arguments)
    assert not (checkout.folder / ".venv/bin/uv").exists()
    assert checkout.make(".venv/pyvenv.cfg") == ""
