"""Makes sure that `.venv` is a working virtual environment of a supported Python. `make` runs this file first.

This file must run on Python 3.6, so that a user of an old Python gets the message and not a syntax error.
"""

import argparse
import importlib.util
import re
import subprocess
import sys
import venv
from pathlib import Path

VENV = Path(".venv")
PRINT_VERSION = "import sys; print(*sys.version_info[:2], sep='.')"
THIS_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def supported_versions() -> list:
    bounds = re.search(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', Path("pyproject.toml").read_text("utf-8"))
    assert bounds, "pyproject.toml must bound requires-python on both sides"
    return [f"3.{minor}" for minor in range(int(bounds[1]), int(bounds[2]))]


def output_of(*command: str) -> str:
    """Returns what the command prints, or an empty string if it fails."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, encoding="utf-8").strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def venv_version() -> str:
    """Returns the Python version of `.venv`, or an empty string if `.venv` is missing or broken."""
    # Run `activate` to detect an incomplete or moved environment. That script is written last, and holds the path at
    # which the environment was created.
    if not output_of("sh", "-c", f'. {VENV}/bin/activate && [ "$VIRTUAL_ENV" -ef {VENV} ] && echo in place'):
        return ""
    version = output_of(f"{VENV}/bin/python", "-c", PRINT_VERSION)
    # Check that this version has a library folder. After a system upgrade, `bin/python` may link to a newer Python
    # that has none of the packages.
    complete = (VENV / "pyvenv.cfg").is_file() and (VENV / f"lib/python{version}").is_dir()
    return version if complete else ""


def version_error(supported: list, make: str) -> str:
    cause = f"storycloze needs Python {supported[0]} to {supported[-1]}, but {sys.executable} is Python {THIS_VERSION}."
    for version in reversed(supported):
        if output_of(f"python{version}", "-c", PRINT_VERSION) == version:
            return f"{cause} Type:\n\n    {make} PYTHON=python{version}\n"
    newest = supported[-1]
    return (
        f"{cause} Install a supported version and pass it as PYTHON. With uv (https://docs.astral.sh/uv), type:\n\n"
        f"    uv python install {newest}\n"
        f'    {make} PYTHON="$(uv python find {newest})"\n\n'
        "With conda, type:\n\n"
        f"    conda create --yes --prefix ~/python{newest} --override-channels -c conda-forge python={newest}\n"
        f"    {make} PYTHON=~/python{newest}/bin/python\n"
    )


def obstacle(supported: list, make: str) -> str:
    """Returns why this Python cannot create `.venv`, and how to fix that, or an empty string if it can."""
    if THIS_VERSION not in supported:
        return version_error(supported, make)
    if not importlib.util.find_spec("ensurepip"):
        return (
            f"{sys.executable} cannot install packages, because it lacks the module ensurepip. "
            f"On Debian or Ubuntu, type:\n\n    sudo apt install python{THIS_VERSION}-venv\n    {make}\n"
        )
    if (VENV / "conda-meta").exists():
        return f"{VENV} is a conda environment, which make does not replace. Move it, then type `{make}` again.\n"
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--this-python", action="store_true", help="replace a .venv of another Python version")
    parser.add_argument("--make", default="make", help="the command that the user typed, for messages")
    options = parser.parse_args()

    supported = supported_versions()
    existing = venv_version()
    if existing in supported and (existing == THIS_VERSION or not options.this_python):
        return
    message = obstacle(supported, options.make)
    if message:
        parser.exit(2, message)

    if VENV.is_symlink() or VENV.is_file():
        VENV.unlink()  # Remove only the link, since its target may belong to another project.
    if VENV.exists():
        reason = f"has Python {existing}" if existing else "is incomplete, was moved or links to a missing Python"
        print(f"Replacing {VENV}, which {reason}.", file=sys.stderr)
    print(f"Creating {VENV} with Python {THIS_VERSION}.", file=sys.stderr)
    venv.create(VENV, clear=True, symlinks=True)


if __name__ == "__main__":
    main()
