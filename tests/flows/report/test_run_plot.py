"""`storycloze runs --plot`."""

from xml.etree import ElementTree

import pytest

from common.errors import InputError
from tests.flows.report.stores import evaluation_manifest, training_manifest, write_run, write_swept_run

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def plot(tmp_path, command):
    """Plots the store in `tmp_path`. Returns the x position of each of the figure's texts, and the log."""

    def plot(*arguments):
        printed = command("runs", *arguments, "--store", tmp_path, "--plot", tmp_path / "plot.svg")
        texts = ElementTree.parse(tmp_path / "plot.svg").iter(f"{SVG}text")
        positions = {}
        for text in texts:
            positions.setdefault(text.text.strip(), []).append(float(text.get("x", "nan")))
        return positions, printed.err

    return plot


def test_it_plots_the_finished_runs_of_the_latest_sweep_on_a_log_axis(tmp_path, plot):
    write_swept_run(tmp_path, {"finetune.steps": 5})
    for share in (0.001, 0.01, 0.1):
        write_swept_run(tmp_path, {"finetune.data_fraction": share})
    write_swept_run(tmp_path, {"finetune.data_fraction": 0.5}, outcome="failed")
    write_run(tmp_path, [evaluation_manifest("bow")], given_name="unrelated")
    texts, log = plot()
    assert {"finetune.data_fraction", "held-out perplexity", "validation accuracy (%)", "step"} <= set(texts)
    assert "Pretraining" not in texts
    low, middle, high = (texts[tick][0] for tick in ("0.001", "0.01", "0.1"))
    assert middle - low == pytest.approx(high - middle)
    assert "Left out finetune.data_fraction=0.5: its state is failed" in log
    assert log.splitlines()[-1].count("finetune.data_fraction=") == 3
    assert "unrelated" not in log
    assert "finetune.steps" not in log
    assert "unrelated (bow)" in plot("unrelated", "finetune.steps=5")[0]


def test_an_option_of_a_filter_is_an_axis_and_its_values_stay_text(tmp_path, plot):
    values = [r"$\nope$", "_<b>&", "plain"]
    for value in values:
        changed = {"filters.mine.options": {"word": value, "fixed": 1}}
        write_swept_run(tmp_path, {"filters.mine.options.word": value}, changed=changed)
    texts, _ = plot()
    # Each is on the axis and in the legend.
    assert [len(texts[text]) for text in (*values, "filters.mine.options.word")] == [2, 2, 2, 2]


def test_a_grid_has_a_series_for_each_value_of_the_second_setting(tmp_path, plot):
    for decay in (0, 0.001, 0.1):
        for optimizer in ("adamw", "muon"):
            write_swept_run(tmp_path, {"finetune.weight_decay": decay, "finetune.optimizer": optimizer})
    assert {"finetune.weight_decay", "finetune.optimizer", "adamw", "muon", "0.001"} <= set(plot()[0])


def test_different_tokenizers_are_compared_in_bits_per_byte(tmp_path, plot):
    for size in (400, 800):
        write_swept_run(tmp_path, {"bpe.vocab_size": size}, heldout_id=str(size), heldout_text_id="same")
    texts, log = plot()
    assert "held-out bits per byte" in texts
    assert "held-out perplexity" not in texts
    assert "not comparable" in log


def test_different_held_out_texts_are_not_overlaid(tmp_path, plot):
    for words in (3, 5):
        write_swept_run(tmp_path, {"pairs.min_words": words}, text=str(words))
    assert {"Fine-tuning, held-out text 1", "Fine-tuning, held-out text 2"} <= set(plot()[0])


def test_it_shows_the_system_that_the_runs_change_unless_told_otherwise(tmp_path, plot):
    for accuracy in (0.6, 0.7):
        write_run(tmp_path, [evaluation_manifest("hlstm"), evaluation_manifest("mine", accuracy=accuracy)])
    assert "shows mine in" in plot()[1]
    assert "shows hlstm in" in plot("--system", "hlstm")[1]
    with pytest.raises(InputError, match="Choose from hlstm, mine"):
        plot("--system", "mien")


@pytest.mark.parametrize(("name", "start"), [("plot.pdf", b"%PDF"), ("plot.PNG", b"\x89PNG")])
def test_the_suffix_chooses_the_format(tmp_path, command, name, start):
    write_run(tmp_path, [training_manifest("finetune")])
    command("runs", "--store", tmp_path, "--plot", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_bad_input_names_its_cure(tmp_path, command, plot):
    with pytest.raises(InputError, match=r"\.svg, \.pdf or \.png"):
        command("runs", "absent", "--store", tmp_path, "--plot", "plot.jpg")
    with pytest.raises(InputError, match="nothing to plot"):
        plot()
    write_run(tmp_path, [training_manifest("finetune")], given_name="broken", outcome="failed")
    with pytest.raises(InputError, match="Name other runs"):
        plot("broken")
    write_run(tmp_path, [training_manifest("finetune")])
    (tmp_path / "plot.svg").mkdir()
    with pytest.raises(InputError, match="cannot write"):
        plot()
