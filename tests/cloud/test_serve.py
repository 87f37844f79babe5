"""`storycloze serve`, and the `local` deployment on its real server and worker."""

import json
import re
import signal
from contextlib import ExitStack

import pytest
import yaml

from flows.server.serve import DEPLOYMENTS
from tests.helpers import (
    ROOT,
    TINY,
    artifact,
    checkpoints_in,
    contents,
    folder,
    wait_for,
)
from tests.servers import LONG, assert_all_end, storycloze_serve, training_processes, users_folder

pytestmark = pytest.mark.xdist_group("serve")


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def served(servers, tmp_path_factory):
    """One `storycloze serve` for all the tests, which is started again if a test has stopped it."""
    stack, running = servers
    if not running or running[-1].process.poll() is not None:
        running.append(stack.enter_context(storycloze_serve(users_folder(tmp_path_factory.mktemp("served")))))
    return running[-1]


def test_the_deployment_builds_everything_and_shows_it(served, built):
    run = served.start("whole", "--watch", set=TINY, store="here")
    assert contents(served.folder / "here", "evaluate") == contents(built, "evaluate")
    tasks = wait_for(
        lambda: (
            len(found := served.find("task_runs", **run)) == len(contents(built))
            and {task["state_name"] for task in found} == {"Completed"}
            and found
        )
    )
    assert {task["name"] for task in tasks} == contents(built).keys()
    for task in tasks:
        seconds = artifact(served.folder / "here", task["name"]).manifest.timings["seconds"]
        assert task["total_run_time"] >= seconds - 0.1, "the task did the work"
    shown = served.find("artifacts", **run)
    (results,) = (json.loads(each["data"]) for each in shown if each["key"] == "results")
    assert (results[0]["rule"], results[0]["n"], type(results[0]["accuracy"])) == ("pmi", 10, float)
    assert {each["key"] for each in shown} == {"results", "report", "funnel", None}
    (flow_run,) = served.find("flow_runs", **run)
    assert f"test accuracy {results[0]['accuracy']:.1%}" in flow_run["state"]["message"]
    assert flow_run["state"]["message"].endswith(f"{folder(served.folder / 'here', 'report')}/report.html")
    logs = served.find("logs", logs={"flow_run_id": {"any_": [flow_run["id"]]}})
    assert any(re.match(r"finetune: 6 of 6 steps.*held-out perplexity", line["message"]) for line in logs)
    assert any("held-out perplexity" in each["description"] for each in shown if each["type"] == "progress")


def watch(served, status=0, **parameters):
    """Returns what `--watch` printed, without the line breaks that fit it to a terminal."""
    arguments = ["deployment", "run", "full-pipeline/local", "--watch", "--params", json.dumps(parameters)]
    return " ".join(served.prefect(*arguments, status=status).split())


def test_watch_prints_the_summary_of_a_run_that_starts_from_another(served, store):
    printed = watch(served, store=str(store), from_run="latest", force="evaluate")
    assert "finetune: cached" in printed
    assert "evaluate: running (forced)" in printed
    assert "10 test cases system rule validation test hlstm pmi" in printed


@pytest.mark.parametrize(
    ("setting", "message"),
    [("finetune.lr=0.1", "Did you mean finetune.learning_rate?"), ("pairs.min_words=59", "pairs.min_words")],
)
def test_watch_prints_a_bad_setting_without_a_traceback(served, store, setting, message):
    printed = watch(served, status=1, store=str(store), stages="bpe", set=[*TINY, setting])
    assert message in printed.partition("storycloze.result")[2]
    assert "Traceback" not in printed


def test_every_deployment_and_parameter_is_described(served):
    declared = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    assert {each["name"]: (each["description"], each.get("parameters", {})) for each in declared} == DEPLOYMENTS
    for deployment in served.find("deployments", deployments={"name": {"any_": list(DEPLOYMENTS)}}):
        assert deployment["description"] == DEPLOYMENTS[deployment["name"]][0]
        assert all(each["description"] for each in deployment["parameter_openapi_schema"]["properties"].values())


def test_prefect_yaml_deploys_and_force_only_and_use_are_parameters(served, store, tmp_path):
    (tmp_path / "prefect.yaml").write_text((ROOT / "prefect.yaml").read_text().replace("name: local", "name: own"))
    served.prefect("--no-prompt", "deploy", "--name", "own", cwd=tmp_path)
    use = {"pairs": str(folder(store, "pairs"))}
    run = served.start(
        "again", "--watch", deployment="own", stages=["bpe"], set=TINY, store="store", force=["bpe"], only=True, use=use
    )
    expected = {"cloze": "Cached", "stories": "Cached", "pairs": "Cached", "bpe": "Completed"}
    wait_for(lambda: {task["name"]: task["state_name"] for task in served.find("task_runs", **run)} == expected)
    assert folder(store, "bpe").name.endswith("-2")


def test_cancelling_checkpoints_and_leaves_no_process(served, store):
    run = served.start("endless", set=LONG, store=str(store))
    processes = training_processes(store)
    served.cancel(run)
    assert processes
    assert_all_end(processes)
    assert checkpoints_in(store)


def test_ctrl_c_on_serve_checkpoints_the_running_flow(served, store):
    served.start("interrupted", set=LONG, store=str(store))
    processes = training_processes(store)
    served.process.send_signal(signal.SIGINT)
    served.process.wait(150)
    assert_all_end(processes)
    assert checkpoints_in(store)
