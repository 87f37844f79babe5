"""Installs the project at the locked versions, with a build of torch that suits the machine, and then spaCy's tagger.

`make` runs this file with the Python of `.venv`, which holds only pip and uv at first.
"""

import argparse
import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

LOCK_FILE = Path("constraints.txt")
UV_INSTALL = (Path(sys.executable).with_name("uv"), "pip", "install", "--python", sys.executable, "-c", LOCK_FILE)
UV_NAMES_OF_PIP_SETTINGS = {"index-url": "UV_DEFAULT_INDEX", "find-links": "UV_FIND_LINKS", "cert": "SSL_CERT_FILE"}

TAGGER = "en_core_web_sm"
TAGGER_VERSION = "3.8.0"
TAGGER_RELEASE = f"{TAGGER}-{TAGGER_VERSION}"
# The defaults of the variables TAGGER_URL and TORCH_CPU_INDEX.
TAGGER_URL = (
    f"https://github.com/explosion/spacy-models/releases/download/{TAGGER_RELEASE}/{TAGGER_RELEASE}-py3-none-any.whl"
)
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
INDEX_TIMEOUT_SECONDS = 20
TAGGER_TIMEOUT_SECONDS = 180
# The shell's convention for a process that Ctrl-C ended.
INTERRUPTED_STATUS = 130


def say(message: str) -> None:
    print(message, file=sys.stderr)


def installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def locked_version(name: str) -> str:
    return re.findall(rf"^{name}==(\S+)", LOCK_FILE.read_text("utf-8"), re.MULTILINE)[0]


def share_pip_settings_with_uv() -> None:
    """Passes pip's settings, such as a mirror, to uv, which reads neither pip.conf nor pip's environment variables."""
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(re.findall(r"^(.+?)=(.*)$", listing, re.MULTILINE))
    for pip_name, uv_name in UV_NAMES_OF_PIP_SETTINGS.items():
        for section in (":env:", "install", "global"):  # In pip's order of precedence.
            if quoted := settings.get(f"{section}.{pip_name}"):
                value = ast.literal_eval(quoted)
                os.environ.setdefault(uv_name, ",".join(value.split()) if pip_name == "find-links" else value)


def failure_of(*command: str | Path, timeout: int, **variables: str) -> str:
    """Runs an optional step without output. Returns why it failed, or an empty string if it succeeded."""
    try:
        result = subprocess.run(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return f"no result after {timeout} seconds"
    except OSError as error:
        return str(error)
    if result.returncode == 0:
        return ""
    return result.stderr.strip() or f"exit status {result.returncode}"


def has_nvidia_driver() -> bool:
    # Check both signs: WSL has only nvidia-smi, and a container may have only the folder in /proc.
    return bool(shutil.which("nvidia-smi")) or Path("/proc/driver/nvidia").exists()


def install_cpu_torch(index: str) -> bool:
    """Installs torch alone from the index, so that every other package still comes from the configured index."""
    command = (*UV_INSTALL, "--no-deps", "--index", index, f"torch=={locked_version('torch')}+cpu")
    say("No NVIDIA driver was found. Looking for torch's CPU build.")
    if failure_of(*command, "--dry-run", timeout=INDEX_TIMEOUT_SECONDS, UV_HTTP_RETRIES="0"):
        return False
    say("Installing torch's CPU build: about 0.2 GB to download.")
    return subprocess.run(command).returncode == 0


def prepare_torch() -> list[str]:
    """Installs torch's CPU build if there is no NVIDIA driver. Returns extra options for the main installation."""
    if sys.platform != "linux":
        return []  # PyPI's torch has CUDA only on Linux.
    index = os.environ.get("TORCH_CPU_INDEX", TORCH_CPU_INDEX)
    wants_cuda = has_nvidia_driver() or not index
    version, _, build = installed_version("torch").partition("+")
    if version == locked_version("torch") and not (wants_cuda and build == "cpu"):
        return []
    if not wants_cuda:
        if install_cpu_torch(index):
            return []
        say("The index of CPU builds (TORCH_CPU_INDEX) did not supply torch. The CUDA build also runs without a GPU.")
    say("Installing torch from your package index. PyPI has the CUDA build: about 2.7 GB to download.")
    # Force a reinstall to replace a CPU build, which uv would keep because it satisfies the lock file. Do not force one
    # otherwise, because reinstalling bypasses uv's cache.
    return ["--reinstall-package", "torch"] if build == "cpu" else []


def install_tagger_with_conda(conda: str) -> str:
    """Installs the tagger from conda-forge. Returns why that failed, or an empty string if it succeeded.

    conda only downloads and unpacks the package, because it cannot link a Python package into a prefix that has no
    Python. The files are then copied into this environment.
    """
    with tempfile.TemporaryDirectory() as folder:
        failure = failure_of(
            *(conda, "create", "--quiet", "--yes", "--no-deps", "--download-only", "--prefix", f"{folder}/prefix"),
            *("--override-channels", "--channel", "conda-forge", f"spacy-model-{TAGGER}={TAGGER_VERSION}"),
            timeout=TAGGER_TIMEOUT_SECONDS,
            CONDA_PKGS_DIRS=f"{folder}/packages",
        )
        # Sorting puts the metadata last, so that an interrupted copy does not count as installed.
        parts = sorted(Path(folder).glob(f"packages/**/site-packages/{TAGGER}*"))
        if failure or not parts:
            return failure or "the package contains no model"
        try:
            for part in parts:
                shutil.copytree(part, Path(sysconfig.get_path("purelib"), part.name), dirs_exist_ok=True)
        except OSError as error:
            return str(error)
    return ""


def install_tagger() -> None:
    """Tries each source in turn. The tagger is optional, so no failure is fatal."""
    if installed_version(TAGGER):
        return
    say(f"Installing the tagger, spaCy's {TAGGER}: 13 MB to download.")
    for conda in filter(shutil.which, ("micromamba", "conda")):
        failure = install_tagger_with_conda(conda)
        if not failure:
            return
        say(f"{conda} could not install the tagger: {failure}")
    url = os.environ.get("TAGGER_URL", TAGGER_URL)
    if failure := failure_of(*UV_INSTALL, "--quiet", "--no-deps", url, timeout=TAGGER_TIMEOUT_SECONDS):
        say(f"uv could not install the tagger: {failure}")
        say("Continuing without the tagger. Reports leave out the systems that need it. `make install` tries again.")


def parse_extras(text: str) -> list[str]:
    """Returns the named extras, and exits if one is unknown, because uv would only print a warning."""
    known = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    extras = text.replace(",", " ").split()
    for extra in extras:
        if extra not in known:
            say(f"EXTRAS: there is no extra named {extra!r}. Choose from {', '.join(known)}.")
            sys.exit(2)
    return extras


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", default="", help="extras of pyproject.toml, separated by commas")
    options, uv_options = parser.parse_known_args()
    extras = parse_extras(options.extras)

    share_pip_settings_with_uv()
    uv_options += prepare_torch()
    if not installed_version("apache-beam"):
        say("Installing the other libraries: about 0.3 GB to download, and more with extras.")
    project = f".[{','.join(extras)}]" if extras else "."
    if subprocess.run([*UV_INSTALL, *uv_options, "--editable", project]).returncode:
        sys.exit("The installation failed. Run make again to resume it, or see docs/install.md.")
    install_tagger()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)
