"""The table of `storycloze runs`, and its JSON."""

import json
import re

import pytest

from tests.flows.report.stores import evaluation_manifest, training_manifest, write_run, write_swept_run


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_every_system_has_its_totals_and_each_stage_its_share(tmp_path, command):
    pretrain = training_manifest("pretrain", tokens=2_000_000, training_seconds=600, heldout_id="x")
    finetune = training_manifest("finetune", pretrain, tokens=500_000, training_seconds=30, heldout_id="y")
    unscored = training_manifest("finetune-mine-seed-1", pretrain, overfitting="perplexity rose", heldout_id="y")
    evaluations = [evaluation_manifest("bow", accuracy=0.7), evaluation_manifest("hlstm", finetune)]
    write_run(tmp_path, [pretrain, finetune, unscored, *evaluations])
    printed = command("runs", "--store", tmp_path).out
    assert [" ".join(line.split()) for line in printed.splitlines()[4:12]] == [
        "hlstm 673K 2.5M 10.5m 60.0%",
        "pretrain 2M 2.50 10.0m 50.0 a",
        "finetune 500K 2.50 30s 50.0 b",
        "bow 70.0%",
        "mine, seed 1 673K ~11.0m",
        "pretrain 2M 2.50 10.0m 50.0 a",
        "finetune 2.50 ~61s 50.0 b",
        "warning: perplexity rose",
    ]
    as_json = command("runs", "--store", tmp_path, "--json").out
    (run,) = json.loads(as_json)
    assert (run["perplexity_of"], run["validation_accuracy"]) == ("finetune", 0.6)
    assert [system["tokens"] for system in run["systems"]] == [2_500_000, None, None]
    assert not re.search(r"98\.7|0\.987|test", printed + as_json)


def test_older_perplexities_share_a_letter_only_with_the_same_tokenizer_and_text(tmp_path, command):
    for differences in ({}, {"tokenizer": "other"}, {"text": "other"}, {"passes": 1.0}):
        write_run(tmp_path, [training_manifest("finetune", **differences)])
    assert re.findall(r"50\.0 (\w)", command("runs", "--store", tmp_path).out) == ["a", "b", "c", "a"]


def test_it_fits_80_columns_with_long_names_and_many_settings(tmp_path, command):
    system = "a-system-with-a-long-name-" * 2
    network = training_manifest(f"finetune-{system}", perplexity=1e300, tokens=123_456_789_012)
    changed = {f"systems.mine{number}.about": "word " * 30 for number in range(5)}
    write_run(tmp_path, [network, evaluation_manifest(system, network)], given_name="n" * 100, changed=changed)
    write_run(tmp_path, [], outcome="failed", command_line="storycloze run " + "--set a=b " * 20)
    printed = command("runs", "--store", tmp_path, "--commands").out
    assert max(map(len, printed.splitlines())) <= 80
    assert all(text in printed for text in (system, "123B", "failed", "systems.mine4.about", "$ storycloze run"))


def test_runs_are_chosen_by_name_by_id_or_by_the_name_of_their_sweep(tmp_path, command):
    for prefix, steps in (("a", 1), ("a", 2), ("b", 3), ("b", 4)):
        write_swept_run(tmp_path, {"finetune.steps": steps}, prefix=prefix)
    listed = json.loads(command("runs", "a", "000003", "--store", tmp_path, "--json").out)
    assert [run["settings"]["finetune.steps"] for run in listed] == [1, 2, 4]
