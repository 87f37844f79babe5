"""The summary that ends a run."""

import json
import re
import shlex

import pytest

from flows.engine.untracked import build_in_threads
from tests.helpers import TINY_OPTIONS, folder, request, set_options

ADDED = ["systems.mine.like=bow", "systems.mine.about=A copy"]


def test_it_has_a_row_for_each_system_the_warning_the_next_step_and_last_the_report(store, command):
    settings = ["report.systems=hlstm,bow"]
    printed = command("run", "--untracked", "--store", store, *set_options(*settings)).out
    caption, *lines = printed.splitlines()
    report = folder(store, "report", set=settings)
    metrics = [metric for metric in json.loads((report / "metrics.json").read_text()) if metric["headline"]]
    accuracy = {(metric["system"], metric["split"]): f"{metric['accuracy']:.1%}" for metric in metrics}
    header, main, bow = (re.split(r"  +", line) for line in lines[:3])
    assert caption == "Headline accuracy on 10 validation and 10 test cases"
    assert header == ["system", "rule", "validation", "test"]
    assert main[:3] == ["hlstm", "pmi", accuracy["hlstm", "validation"]]
    assert bow[0] == "bow (supervised)"
    assert bow[3].startswith(accuracy["bow", "test"])
    assert "accuracy means nothing" in lines[4]
    assert "storycloze fetch starter" in lines[5]
    assert lines[6:] == ["", f"report: {report}/report.html"]


def test_an_added_system_gets_a_paired_verdict_by_following_the_next_step(store, command):
    alone = command("run", "evaluate-mine", "--untracked", "--store", store, *set_options(*ADDED)).out
    (next_step,) = re.findall(r"Next, test it against hlstm: storycloze (.*)", alone)
    printed = command(*shlex.split(next_step), "--untracked").out
    assert re.search(r"On test, mine \(supervised\) is not significantly different from hlstm: .* paired p", printed)


def test_a_run_on_the_users_data_has_no_warning(tmp_path, data, command):
    for path in data.glob("cloze/*"):
        path.write_text(path.read_text() + "\n")
    printed = command("run", "evaluate-first", "--untracked", "--data", data, "--store", tmp_path / "store").out
    assert "means nothing" not in printed
    assert re.search(r"storycloze predict CASES --run \w+ --system first --store", printed)


@pytest.mark.usefixtures("in_process")
def test_the_results_are_rounded_and_sorted_and_the_headline_is_one_line(store):
    summary = build_in_threads(request(store, set=["report.systems=bow,first,hlstm"])).summary
    order = [(row["split"] != "test", row["supervised"], -row["accuracy"]) for row in summary.results]
    assert len(order) == 6
    assert order == sorted(order)
    assert all(row["ci_low"] == round(row["ci_low"], 3) for row in summary.results)
    assert re.fullmatch(r"hlstm, under the rule pmi: test accuracy \d.*means nothing.*/report\.html", summary.headline)


@pytest.mark.usefixtures("in_process")
def test_a_sweep_and_its_runs_show_no_test_accuracy(store, command):
    summary = build_in_threads(request(store, in_sweep=True)).summary
    assert {row["split"] for row in summary.results} == {"validation"}
    assert "test accuracy" not in summary.headline
    printed = command("run", "--untracked", "--store", store, *TINY_OPTIONS, "--sweep=beam.workers=1,2").out
    assert re.search(r"validation\n.*accuracy\n", printed)
    assert "storycloze runs --plot" in printed
    assert "accuracy means nothing" in printed
    assert not re.search(r"\btest\b", printed)
