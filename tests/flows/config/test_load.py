import pytest

from common.errors import InputError
from flows.config.load import load_settings
from flows.config.reference import reference
from flows.config.request import Request
from flows.config.schema import FIELDS
from flows.config.sources import Sources
from flows.config.systems import systems_in
from tests.helpers import ROOT


def test_set_beats_the_file_which_beats_the_preset(tmp_path):
    config = tmp_path / "mine.toml"
    config.write_text("[pairs]\r\nmin_words = 6\r\n[pretrain]\r\nsteps = 7\r\n", encoding="utf-8-sig")
    settings = load_settings("paper", str(config), ["pretrain.steps=1e3", "bpe.lowercase=False", "data.books=2024"])
    keys = ["network.embedding", "pairs.min_words", "pretrain.steps", "bpe.lowercase", "data.books"]
    assert [settings[key] for key in keys] == [1024, 6, 1000, False, "2024"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("pairs.min_word=3", "Did you mean pairs.min_words"),
        ("finetune.lr=0.1", "Did you mean finetune.learning_rate"),
        ("pretrain.wd=0.1", "Did you mean pretrain.weight_decay"),
        ("pretrain.batch_size=8", "Did you mean pretrain.batch_pairs"),
        ("finetune.epochs=2", "Did you mean finetune.steps"),
        ("finetune.warmup=2", "Did you mean finetune.warmup_steps"),
        ("network.hidden_size=8", "Did you mean network.hidden"),
        ("finetune.dropout=0.1", "Did you mean network.dropout"),
        ("fintune.lr=0.1", "Did you mean finetune.learning_rate"),
        ("systems.a.set.pretrain.lr=0.1", "Did you mean set.pretrain.learning_rate"),
        ("tune.negatives=1", "there is no setting tune.negatives"),
        ("pretrain.steps=many", "a whole number"),
        ("pretrain.steps=1.5", "a whole number"),
        ("pretrain.steps=true", "a whole number"),
        ("pretrain.steps=-1", "at least 0"),
        ("pretrain.learning_rate=nan", "a number"),
        ("pretrain.optimizer=sgd", "one of adamw"),
        ("pretrain.steps", "gives no value"),
        ("pairs.min_words=99", "above pairs.max_words"),
    ],
)
def test_a_bad_setting_is_explained(assignment, message):
    with pytest.raises(InputError, match=message):
        load_settings("demo", None, [assignment])


@pytest.mark.parametrize("value", ["-1", "1e31", "inf", str(2**63) + "0" * 20])
def test_every_number_has_a_range(value):
    for key in (key for key, field in FIELDS.items() if type(field.default) in (int, float)):
        with pytest.raises(InputError, match=f"{key} must be"):
            load_settings("demo", None, [f"{key}={value}"])


def test_an_empty_settings_file_changes_nothing(tmp_path):
    (tmp_path / "empty.toml").touch()
    assert load_settings("demo", str(tmp_path / "empty.toml"), []) == load_settings("demo", None, [])


def test_the_printed_recipe_turns_every_departure_off():
    paper = systems_in(load_settings("paper", None, []))["hlstm-as-printed"].settings
    departures = [
        "network.output_bias",
        "network.normalise",
        "network.shortcut",
        "network.repeat_bonus",
        "network.residual",
        "network.bag_of_words",
        "bpe.use_stories",
    ]
    for stage in ("pretrain", "finetune"):
        departures += [f"{stage}.{name}" for name in ("no_context_share", "weight_decay", "clip", "decay")]
        assert paper[f"{stage}.optimizer"] == "adadelta"
        assert paper[f"{stage}.l1"] == paper[f"{stage}.l2"] == 1e-5
    assert paper["pretrain.warmup_steps"] == paper["pretrain.steps"] / 2 == 100_000
    assert not any(paper[key] for key in departures)


def test_unknown_options_go_to_beam():
    request = Request().with_arguments(["pairs", "--region", "here", "--x=1"])
    assert (request.targets, request.settings()["beam.options"]) == (["pairs"], ("--region", "here", "--x=1"))


def found(data, role, *assignments):
    sources = Sources(Request(data=str(data)), load_settings("demo", None, assignments))
    return [url.removeprefix(f"{data}/") for url in sources.files(role, f"data.{role}")]


def test_folders_globs_and_links_without_clutter(data, tmp_path):
    (data / "books/.DS_Store").touch()
    (data / "books/linked").symlink_to(data / "rocstories")
    assert len(found(data, "books")) == 4
    assert found(data, "books", f"data.books={data}/*/the-f*") == ["books/the-ferry.txt"]


def test_cloze_files_are_known_by_their_names(data):
    names = {"validation": "cloze_test_val__x - cloze_test_ALL_val.csv", "test": "cloze_test_test__x - ALL_test.csv"}
    for split, name in names.items():
        (data / f"cloze/{split}.csv").rename(data / "cloze" / name)
    assert {split: found(data, split) for split in names} == {split: [f"cloze/{name}"] for split, name in names.items()}
    (data / "cloze/test_2018.csv").touch()
    with pytest.raises(InputError, match=r"could each be the test set. Set data.test"):
        found(data, "test")


def test_a_name_that_does_not_tell_the_split(data):
    (data / "cloze/test.csv").rename(data / "cloze/b.csv")
    with pytest.raises(InputError, match=r"b.csv does not say.*data.test"):
        found(data, "test")
    assert found(data, "test", f"data.test={data}/cloze/b.csv") == ["cloze/b.csv"]


def test_the_documented_settings_are_the_codes():
    assert (ROOT / "docs/settings.md").read_text("utf-8") == reference()
