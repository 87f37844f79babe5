"""Naming runs, listing and comparing them, and which model a command takes."""

import json
import shutil

import pytest

from common.errors import InputError
from flows.config.data_folder import SAMPLE
from tests.helpers import QUICK, ROOT, build, replace_in, set_options
from tests.in_process import stages_in_process, stopping_after

CASES = f"{SAMPLE}/cloze/test.csv"


@pytest.fixture
def run(command, tmp_path, data, monkeypatch):
    """Evaluates a quick model in the default store, and gives the model's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*settings, name=None):
        options = ["--data", data, *set_options(*QUICK, "evaluate.generated=0", *settings)]
        command("run", "evaluate", "--untracked", *options, *(["--name", name] if name else []))
        return command("path", "finetune", *options).out.strip()

    return run


@pytest.fixture(autouse=True)
def no_signals(monkeypatch):
    """An untracked run trains in a thread, where no handler can be set."""
    monkeypatch.setattr("common.stopping.STOP_SIGNALS", ())


@pytest.mark.slow
def test_runs_lists_the_newest_first_with_its_command_and_state(run, command, data):
    run(name="base line")
    with stages_in_process(stopping_after("finetune")), pytest.raises(KeyboardInterrupt):
        build("artifacts", "finetune", data=data, set=[*QUICK, "finetune.steps=3"])
    with pytest.raises(InputError):
        run("cloze.answers=0/1")
    failed, stopped, first = json.loads(command("runs", "--json").out)
    assert [row["state"] for row in (failed, stopped, first)] == ["failed", "interrupted", "finished"]
    assert (first["name"], stopped["name"]) == ("base line", stopped["id"])
    assert first["command"].startswith(f"storycloze run evaluate --data {data} --set bpe.vocab_size=400")
    assert first["command"].endswith("--name 'base line'")
    assert first["started"] <= failed["started"]
    assert command("runs", "--commands").out.count("$ storycloze run") == 3


@pytest.mark.slow
def test_diff_gives_settings_inputs_and_metrics_even_after_gc(run, command, data):
    run()
    (old,) = json.loads(command("runs", "--json").out)
    replace_in(data / "rocstories/stories.csv", " the ", " a ")
    run("finetune.steps=3", name="new")
    shown = command("diff", old["id"], "new").out
    assert (
        "settings:\n  finetune.steps: 2 -> 3\n\ninputs:\n  stories.csv changed\n\ncode and libraries: the same" in shown
    )
    (row,) = (line for line in shown.splitlines() if line.split()[:3] == ["hlstm", "pmi", "test"])
    assert row.count(" to ") == 2
    assert command("gc", "--keep=0", "--yes").out
    assert command("diff", old["id"], "latest").out == shown
    with pytest.raises(InputError, match=r"no run 'nwe'\. Did you mean new"):
        command("diff", "nwe", "new")


@pytest.mark.slow
def test_every_command_takes_the_latest_finished_run_on_the_users_data(run, command, data):
    run(name="smoke")
    real = run("finetune.steps=3", name="real")
    options = ["--untracked", "--data", data, *set_options(*QUICK, "evaluate.generated=0")]
    command("run", "finetune", *options, "--sweep=finetune.seed=1")
    with stages_in_process(stopping_after("evaluate")), pytest.raises(KeyboardInterrupt):
        build("artifacts", "evaluate", data=data, set=[*QUICK, "finetune.steps=4"])
    build("artifacts", "finetune", set=QUICK[:2])
    for arguments in (
        ["predict", CASES],
        ["predict", CASES, "--system=hlstm"],
        ["generate", "Tom ran.", "--trust-code"],
        ["compare", "test", "hlstm"],
        ["export", "hlstm", "exported"],
        ["path", "finetune"],
    ):
        printed = command(*arguments)
        assert "Run: real, the latest finished run" in printed.err
        assert real in printed.err + printed.out
    assert command("path", "finetune", "--run=finetune.seed=1").out.strip() != real
    assert "Run: smoke" in command("compare", "test", "hlstm", "--run=smoke").err


@pytest.mark.slow
def test_cases_and_model_come_from_one_run(run, command, tmp_path):
    model = run(name="trained")
    other = shutil.copytree(f"{SAMPLE}/cloze", tmp_path / "other/cloze")
    (other / "test.csv").write_text("".join((other / "test.csv").read_text().splitlines(keepends=True)[:4]))
    build("artifacts", "evaluate-first", data=other.parent)
    compared = command("compare", "test", "hlstm", "--json")
    assert (json.loads(compared.out)["systems"][0]["n"], model in compared.err) == (10, True)
    assert json.loads(command("compare", "test", "trained", "--json").out)["systems"][0]["n"] == 10
    assert json.loads(command("compare", "test", "first", "--json").out)["systems"][0]["n"] == 3
    with pytest.raises(InputError, match=r"No finished run in .* has hlstm and bow"):
        command("compare", "test", "hlstm", "bow")


@pytest.mark.slow
def test_run_is_refused_where_it_cannot_be_meant(run, command):
    run(name="base")
    with pytest.raises(InputError, match="leave out --data"):
        command("path", "finetune", "--run=base", "--preset=cpu")
    with pytest.raises(InputError, match=r"The report stage of the run base .* was not built"):
        command("path", "report", "--run=base")
    with pytest.raises(InputError, match="one line"):
        run(name="two\nlines")
    with pytest.raises(InputError, match="always means the newest"):
        run(name="latest")


def test_the_first_releases_runs_are_listed_compared_and_found(command):
    store = ["--store", ROOT / "tests/fixtures/store-v1"]
    (old,) = json.loads(command("runs", "--json", *store).out)
    assert (old["name"], old["state"]) == ("3db072", "ended")
    assert "settings: the same" in command("diff", "3db072", "latest", *store).out
    assert command("path", "finetune", "--run=3db072", *store).out.endswith("finetune/3d047d98943f-1\n")
