import numpy as np
import pytest

from common.errors import InputError
from flows.api import export_system, load_system
from flows.report.networks import trained_systems
from tests.helpers import TINY, build, plan

STORY = "Tom lost his keys. He looked everywhere."
ENDINGS = ["He found them at last.", "Tom was not sad.", "No."]
MINE = ["systems.mine.members={hlstm = -0.5, dual-encoder = 2, twin = 1}", "systems.twin.like=dual-encoder"]


def test_an_ensemble_sums_its_members(store, in_process, tmp_path):
    built = build(store, "evaluate-mine", set=MINE)
    assert built == ["bpe-dual-encoder", "pretrain-dual-encoder", "finetune-dual-encoder", "evaluate-mine"]
    options = {"store": store, "set": [*TINY, *MINE]}
    ensemble, hlstm, dual = (load_system(name, **options) for name in ("mine", "hlstm", "dual-encoder"))
    expected = 3 * np.array(dual.score(STORY, ENDINGS)) - np.array(hlstm.score(STORY, ENDINGS)) / 2
    assert ensemble.score(STORY, ENDINGS) == pytest.approx(expected, abs=1e-4)
    explained = ensemble.explain(STORY, ENDINGS)
    assert [sum(word.contribution for word in words) for words in explained] == pytest.approx(expected, abs=1e-3)

    manifests = {name: found.manifest for name, found, _ in plan(store, "evaluate-mine", set=MINE).statuses()}
    (system,) = trained_systems(manifests)
    assert [stage.stage for stage in system.training] == ["pretrain", "finetune", "finetune-dual-encoder"]
    assert system.parameters == sum(manifests[name].counts["parameters"] for name in ("finetune", built[2]))

    export_system("mine", tmp_path / "exported", **options)
    card = (tmp_path / "exported" / "README.md").read_text()
    assert "An ensemble, whose score is -0.5 × hlstm + 2 × dual-encoder + 1 × twin." in card.replace("\\", "")
    assert "| finetune | network.embedding | 16 |" in card
    assert "| finetune-dual-encoder | network.embedding | 128 |" in card


def test_each_seed_of_an_ensemble_has_that_seed_of_its_members(tmp_path):
    graph = plan(tmp_path, "bpe", set=["study.seeds=2"]).graph
    needs = {"finetune-dual-encoder-seed-1", "finetune-hlstm-seed-1", "cloze"}
    assert set(graph["evaluate-ensemble-seed-1"].needs) == needs


def test_a_weight_of_zero_removes_an_inherited_member(tmp_path):
    changed = ["systems.mine.like=ensemble", "systems.mine.members={hlstm = 0, scratch = 1}"]
    needs = plan(tmp_path, "bpe", set=changed).graph["evaluate-mine"].needs
    assert set(needs) == {"finetune-dual-encoder", "finetune-scratch", "cloze"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("systems.mine.members={hlstn = 1}", "Did you mean hlstm"),
        ("systems.mine.members={bow = 1}", "bow cannot be a member"),
        ("systems.mine.members={mine = 1}", "mine cannot be a member"),
        ("systems.mine.members={hlstm = 'half'}", "must be a number"),
        ("systems.mine.members={hlstm = 0}", "at least one member"),
        ("systems.mine.members={}", "at least one member"),
        ("systems.ensemble.set.finetune.steps=1", "cannot set `set.finetune.steps`"),
    ],
)
def test_a_bad_ensemble_is_rejected(tmp_path, assignment, message):
    with pytest.raises(InputError, match=message):
        plan(tmp_path, "bpe", set=[assignment])


@pytest.mark.parametrize("assignment", ["ensemble.scorer=first", "ensemble.like=first", "dual-encoder.scorer=first"])
def test_a_users_system_can_have_the_name_of_the_ensemble_or_of_its_member(tmp_path, assignment):
    stage = f"evaluate-{assignment.partition('.')[0]}"
    assert plan(tmp_path, stage, set=[f"systems.{assignment}"]).graph[stage].system.scorer == "first"


def test_a_member_that_reads_no_network_is_rejected(tmp_path):
    with pytest.raises(InputError, match="a cannot be a member"):
        plan(tmp_path, "bpe", set=["systems.a.scorer=neural", "systems.mine.members={a = 1}"])
