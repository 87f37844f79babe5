"""The report's section on training."""

from flows.report.training import training_section
from tests.flows.report.stores import training_manifest, write_stage


def section_of(store, manifests):
    folders = {manifest.stage: str(write_stage(store, manifest)) for manifest in manifests}
    return training_section(folders, {manifest.stage: manifest for manifest in manifests})


def test_twenty_systems_and_their_seeds_share_one_plot_for_each_metric(tmp_path):
    names = [f"finetune-s{number}{seed}" for number in range(20) for seed in ("", "-seed-1")]
    manifests = [training_manifest(name, perplexity=50.0 + number) for number, name in enumerate(names)]
    (stage,) = section_of(tmp_path, [*manifests, training_manifest("finetune-diverged", perplexity=1e5)]).stages
    assert [plot.title for plot in stage.plots] == ["held-out perplexity", "held-out bits per byte"]
    assert len({style for _, style in stage.legend.values()}) == len(stage.legend) == 21
    assert [plot.caption for plot in stage.plots] == ["Off the scale, with the last value: diverged (1e+05).", ""]


def test_another_tokenizer_is_marked_in_perplexity_but_not_in_bits_per_byte(tmp_path):
    section = section_of(tmp_path, [training_manifest("finetune"), training_manifest("finetune-words", tokenizer="x")])
    perplexity, bits_per_byte = section.stages[0].plots
    assert perplexity.caption.endswith("the tokenizer or held-out text differs: words.")
    assert not bits_per_byte.caption
    assert [row["perplexity"] for row in section.rows] == ["50.0 a", "50.0 b"]


def test_a_network_has_a_row_for_each_stage_and_a_total(tmp_path):
    pretrain = training_manifest("pretrain", tokens=3000, training_seconds=20)
    finetune = training_manifest("finetune", pretrain, tokens=400, training_seconds=5, overfitting="It rose.")
    section = section_of(tmp_path, [pretrain, finetune])
    assert [(row["stage"], row["tokens seen"], row["training time"]) for row in section.rows] == [
        ("pretraining", "3,000", "20s"),
        ("fine-tuning", "400", "5.0s"),
        ("total", "3,400", "25s"),
    ]
    assert section.warnings == ["finetune: It rose."]
