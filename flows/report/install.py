"""Builds the commands that install the code and library versions behind a page or a model card."""

import json
import platform
import re
import shlex
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

from common.versions import ROOT, library_version, versions_of

PACKAGES = ("common", "model", "pipelines")
LOCK_FILE = "constraints.txt"
# The folder in which someone who reproduces the results puts the source code.
SOURCE = "storycloze-src"
# Maps an optional library to the pip extra that installs it.
EXTRAS = {"transformers": "lm"}
_SPACY_MODEL = re.compile(r"[a-z]{2,3}_(?:core|dep|ent|sent)_\w+")
# Matches `2.5.1` in `2.5.1+cpu`. A model's commit or hash has no period, so it is never taken for a release.
_RELEASE = re.compile(r"\d+\.[^+]+")
_PUBLIC_REPOSITORY = re.compile(r"(?:(?:https|ssh)://(?:[^/@]*@)?|git@)([\w.-]+\.[a-z]+)[/:]([\w./-]+)")

# The name and the version of a library or a model, as a manifest records them.
Library = tuple[str, str]


class Installation(NamedTuple):
    # What the reader must get from the author first. Empty if the commands clone the source code.
    from_author: str
    commands: str


def version() -> str:
    """Returns the version and the commit or code hashes, since many commits share one version number."""
    commit = _git("describe", "--always", "--dirty")
    code = f"commit {commit}" if commit else ", ".join(map(" ".join, versions_of(PACKAGES).items()))
    return f"storycloze {library_version('storycloze')} ({code}), on Python {platform.python_version()}"


def installation(libraries: Iterable[Library]) -> Installation:
    """Returns commands that install the locked versions, and then the run's version of each library that differs."""
    used = [(name, release[0]) for name, recorded in sorted(set(libraries)) if (release := _RELEASE.match(recorded))]
    from_author, commands = _source_code()
    extras = ",".join(sorted({EXTRAS[name] for name, _ in used if name in EXTRAS}))
    commands.append(f"make -C {SOURCE} install" + (f" EXTRAS={extras}" if extras else ""))
    commands.append(f". {SOURCE}/.venv/bin/activate")
    spacy_models = dict.fromkeys(name for name, _ in used if _SPACY_MODEL.fullmatch(name))
    locked = _locked_versions()
    if pins := {
        name: release for name, release in used if name not in spacy_models and _pin(name, release) not in locked
    }:
        commands.append(shlex.join(["python", "-m", "pip", "install", *map(_pin, pins, pins.values())]))
    # Download any missing spaCy model. `make install` tries only the default model, and ignores a failed download.
    commands += [f"python -c 'import {name}' || python -m spacy download {name}" for name in spacy_models]
    return Installation(from_author, "\n".join(commands))


def _source_code() -> tuple[str, list[str]]:
    """Returns (what to request from the author, the commands that clone the source code). One of the two is empty."""
    repository, commit = _repository_and_commit()
    if _git("status", "--porcelain", "--untracked-files=no"):
        return f"the source code of storycloze at commit {commit[:12]} with the author's uncommitted changes", []
    if public := _PUBLIC_REPOSITORY.fullmatch(repository):
        clone = f"git clone https://{public[1]}/{public[2]} {SOURCE}"
        return "", [clone, f"git -C {SOURCE} checkout --quiet {commit}"]
    if commit:
        return f"the source code of storycloze at commit {commit[:12]}", []
    return f"the source code of storycloze {library_version('storycloze')}, including its lock file", []


def _repository_and_commit() -> tuple[str, str]:
    """Returns the repository's URL and the commit, from Git or else from the installed package's metadata."""
    if commit := _git("rev-parse", "HEAD"):
        return _git("remote", "get-url", "origin"), commit
    with suppress(metadata.PackageNotFoundError, KeyError):
        recorded = json.loads(metadata.distribution("storycloze").read_text("direct_url.json") or "{}")
        return recorded["url"], recorded["vcs_info"]["commit_id"]
    return "", ""


def _git(*arguments: str) -> str:
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(
                ["git", "-C", ROOT, *arguments], text=True, stderr=subprocess.DEVNULL
            ).strip()
    return ""


def _locked_versions() -> set[str]:
    """Returns the lock file's pins. A wheel has no lock file, so the commands then pin every library explicitly."""
    with suppress(FileNotFoundError):
        lines = (ROOT / LOCK_FILE).read_text("utf-8").splitlines()
        return {line.partition(";")[0].strip() for line in lines}
    return set()


def _pin(name: str, release: str) -> str:
    return f"{re.sub(r'[-_.]+', '-', name).lower()}=={release}"
