"""Stand-ins for PyPI, PyTorch's index and conda-forge: folders of tiny packages, served on loopback."""

import hashlib
import io
import json
import tarfile
import zipfile
from http.server import SimpleHTTPRequestHandler
from pathlib import Path


class Files(SimpleHTTPRequestHandler):
    """Serves the server's `folder`."""

    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.folder)

    def log_message(self, *_):
        pass


def dist_info(name, version, requires=()):
    folder = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    return {
        f"{folder}/METADATA": "\n".join(lines),
        f"{folder}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{folder}/RECORD": "",
    }


def add_wheel(index: Path, name, version, requires=(), script=None) -> Path:
    """The listings of the folders serve as the index's pages. `script` becomes a command of the package's name."""
    path = index / name.replace("_", "-") / f"{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in dist_info(name, version, requires).items():
            wheel.writestr(file, text)
        if script:
            entry = zipfile.ZipInfo(f"{name}-{version}.data/scripts/{name}")
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, script)
    return path


def add_conda_model(channel: Path, model, version):
    """Adds a spaCy model as conda-forge packages it: `noarch: python`, with dependencies that must not be fetched."""
    record = {
        "name": f"spacy-model-{model}",
        "version": version,
        "build": "0",
        "build_number": 0,
        "depends": ["python >=3.9"],
        "noarch": "python",
        "subdir": "noarch",
    }
    modules = {f"{model}/__init__.py": "", **dist_info(model, version)}
    files = {f"site-packages/{name}": text for name, text in modules.items()}
    paths = [{"_path": name, "path_type": "hardlink", "size_in_bytes": len(text)} for name, text in files.items()]
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
    files["info/index.json"] = json.dumps(record)
    path = channel / "noarch" / f"{record['name']}-{record['version']}-0.tar.bz2"
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    packages = {
        path.name: record | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "size": path.stat().st_size},
        # conda solves the dependencies before it drops them.
        "python-3.11.0-0.tar.bz2": record | {"name": "python", "version": "3.11.0", "depends": [], "noarch": "generic"},
    }
    path.with_name("repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": packages}))
