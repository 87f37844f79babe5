"""Downloads from a stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from model.pretrained.hub import HubModel
from tests.helpers import ROOT
from tests.model.tiny_causal_lm import save_tiny_lm
from tests.servers import Handler, serving

pytestmark = pytest.mark.usefixtures("module_in_process")
COMMIT = "c" * 40
# huggingface_hub reads HF_ENDPOINT when it is imported, so the downloads need a process of their own.
DOWNLOAD = """
import json, sys
from huggingface_hub.utils import are_progress_bars_disabled
from common.errors import InputError
from model.pretrained.hub import HubModel

outcomes = {}
for name in sys.argv[1:]:
    try:
        outcomes[name] = sorted(path.name for path in HubModel("lm", f"owner/{name}").folder().iterdir())
    except InputError as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes | {"bars disabled": are_progress_bars_disabled()}))
"""


class Hub(Handler):
    """Serves each folder in `server.root` as owner/FOLDER. As on the hub, anyone can list a gated model's files."""

    def do_GET(self):
        _, _, path = self.path.partition("?")[0].partition("/owner/")
        name, action, *rest = path.split("/") if path else ("", "")
        repository = self.server.root / name
        if action == "revision":
            self.answer({"id": f"owner/{name}", "sha": COMMIT, "siblings": self.siblings(repository)})
        elif action == "tree":
            self.answer([{"type": "file", "path": file, "size": 1, "oid": COMMIT} for file in os.listdir(repository)])
        elif action != "resolve":
            self.answer({}, 404)
        elif name == "gated":
            self.send_file(b"", 401, {"X-Error-Code": "GatedRepo"})
        else:
            self.server.requested.add(f"{name}/{rest[-1]}")
            data = (repository / rest[-1]).read_bytes()
            self.send_file(data, 200, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()})

    def do_HEAD(self):
        self.do_GET()

    def siblings(self, repository):
        return [{"rfilename": file} for file in os.listdir(repository)]

    def send_file(self, data, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(data))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    for name, shard_size in (("sharded", "30KB"), ("single", "1GB")):
        (save_tiny_lm(root / name, shard_size=shard_size) / "consolidated.safetensors").write_text("A second copy.")
    shutil.copytree(root / "single", root / "gated")
    (shutil.copytree(root / "single", root / "quantised") / "config.json").write_text(
        '{"quantization_config": {"bits": 4}}'
    )
    return root


@pytest.fixture(scope="module")
def downloaded(repositories, tmp_path_factory):
    """Returns the outcome for each model, the files that were requested, and what was printed to standard error."""
    with serving(Hub, root=repositories, requested=set()) as hub:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path_factory.mktemp("home"))}
        environment["HF_HUB_DISABLE_TELEMETRY"] = "1"
        command = [sys.executable, "-c", DOWNLOAD, *os.listdir(repositories)]
        process = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, check=True)
    return json.loads(process.stdout), hub.requested, process.stderr


@pytest.mark.parametrize("name", ["sharded", "single"])
def test_only_the_weights_that_transformers_loads_are_downloaded_or_exported(name, repositories, downloaded):
    outcomes, requested, _ = downloaded
    wanted = sorted(set(os.listdir(repositories / name)) - {"consolidated.safetensors"})
    assert outcomes[name] == wanted
    assert f"{name}/consolidated.safetensors" not in requested
    assert [path.name for path in HubModel("lm", str(repositories / name)).files()] == wanted


def test_a_gated_model_says_how_to_get_access(downloaded):
    outcomes, _, _ = downloaded
    assert "is gated" in outcomes["gated"]
    assert "hf auth login" in outcomes["gated"]


def test_a_quantised_model_is_rejected_before_its_weights_are_downloaded(downloaded):
    outcomes, requested, _ = downloaded
    assert "is quantised" in outcomes["quantised"]
    assert "quantised/model.safetensors" not in requested


def test_a_download_shows_no_bar_in_a_log_and_leaves_the_callers_bars_on(downloaded):
    outcomes, _, printed = downloaded
    assert (printed, outcomes["bars disabled"]) == ("", False)
