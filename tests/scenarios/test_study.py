import csv
import json
import shutil

import pyarrow.parquet as pq
import pytest

from common.errors import InputError
from common.tables import read_cases
from flows.config.load import load_settings
from flows.config.systems import systems_in
from flows.report.tables import roles_from_sample
from model.api import StoryModel
from tests.helpers import artifact, build, folder, pending, plan

pytestmark = [pytest.mark.xdist_group("study"), pytest.mark.usefixtures("module_in_process")]
SYSTEMS = list(systems_in(load_settings("demo", None, [])))
SUPERVISED = {"bow", "embedding", "cnn", "uw-style", "uw-lm", "uw", "entailment-tuned"}
SUPERVISED |= {"cai", "mihaylov", "srinivasan", "srinivasan-skip-thought", "chaturvedi", "lin"}


@pytest.fixture
def store(studied, tmp_path):
    return shutil.copytree(studied, tmp_path / "store")


def predictions(store, stage="study", **options):
    return pq.read_table(folder(store, stage, **options) / "predictions.parquet").to_pylist()


def metrics(store, stage="study", **options):
    return json.loads((folder(store, stage, **options) / "metrics.json").read_text())


def rewrite(path, change):
    with path.open() as file:
        header, *rows = csv.reader(file)
    with path.open("w") as file:
        csv.writer(file).writerows([header, *map(change, rows)])


def test_every_system_has_one_headline_that_follows_from_its_predictions(studied, sizes):
    found, rows = metrics(studied, set=sizes), predictions(studied, set=sizes)
    assert [metric["system"] for metric in found if metric["headline"] and metric["split"] == "test"] == SYSTEMS
    assert {metric["system"] for metric in found if metric["supervised"]} == SUPERVISED
    for system in ("hlstm", "flat-lm", "pretrained-lm"):
        assert [metric["rule"] for metric in found if metric["system"] == system][:4] == [
            "pmi",
            "mean",
            "sum",
            "pmi-mean",
        ]
    for metric in found:
        answers = pq.read_table(folder(studied, "cloze") / f"{metric['split']}.parquet")["answer"].to_pylist()
        choices = [row["choice"] for row in rows if all(row[key] == metric[key] for key in ("system", "rule", "split"))]
        assert metric["accuracy"] == sum(map(int.__eq__, choices, answers)) / metric["n"]
        assert metric["ci_low"] <= metric["accuracy"] <= metric["ci_high"]


@pytest.mark.parametrize(
    ("system", "stage"),
    [
        *((name, f"fit-{name}") for name in [*sorted(SUPERVISED), "chains-corpus"]),
        *((name, f"finetune-{name}") for name in ("flat-lm", "hlstm-d", "dssm")),
        ("word-similarity", "vectors"),
        ("pretrained-lm-tuned", "tune"),
    ],
)
def test_what_a_system_learned_scores_alike_outside_the_store(studied, sizes, tmp_path, system, stage):
    copy = shutil.copytree(folder(studied, stage, set=sizes), tmp_path / "model")
    cases = read_cases(str(folder(studied, "cloze")))["test"]
    rows = [row for row in predictions(studied, f"evaluate-{system}", set=sizes) if row["split"] == "test"]
    scores = StoryModel(copy).score_many([(case.context, case.endings) for case in cases])
    assert scores == [pytest.approx(row["scores"], abs=1e-5) for row in rows[: len(cases)]]
    assert {path.suffix for path in copy.rglob("*.*")} <= {".json", ".safetensors", ".parquet", ".model", ".storycloze"}


def test_no_two_systems_are_the_same(studied, sizes):
    scores = {name: [] for name in SYSTEMS}
    for row in predictions(studied, set=sizes):
        scores[row["system"]].append(row["scores"][0])
    assert len({tuple(column) for column in scores.values()}) == len(SYSTEMS)


def test_variants_share_what_is_upstream(built):
    graph = plan(built).graph
    assert graph["finetune-hlstm-unweighted"].needs == ("pretrain", "stories")
    assert graph["finetune-scratch-mean"].needs == ("pretrain-scratch", "stories")
    assert graph["pretrain-scratch"].needs == ("bpe",)
    assert graph["fit-uw"].needs == graph["fit-uw-lm"].needs == ("finetune-uw-lm", "cloze")
    assert graph["fit-uw"].only_file == {"cloze": "validation.parquet"}


def test_a_seed_among_a_systems_options_moves_on_with_each_repeat(built):
    graph = plan(built, set=["study.seeds=2"]).graph
    assert [graph[name].system.options["seed"] for name in ("fit-cai", "fit-cai-seed-1")] == [0, 1]


def test_tune_is_the_stage_that_the_tuned_system_needs(built):
    graph = plan(built, preset="cpu").graph
    assert graph["evaluate-pretrained-lm-tuned"].needs == ("tune", "cloze")
    assert graph["tune"].code.models == ("HuggingFaceTB/SmolLM2-360M",)


def test_a_moved_model_folder_changes_nothing(studied, sizes, tiny_lm, tmp_path):
    moved = shutil.copytree(tiny_lm, tmp_path / tiny_lm.name)
    assert pending(studied, "study", set=[*sizes, f"lm.model={moved}"]) == {}


def test_training_with_no_perplexity_leaves_its_curves(studied, sizes):
    for stage, steps in (("tune", 4), ("finetune-hlstm-d", 6)):
        assert json.loads((folder(studied, stage, set=sizes) / "logs/curves.json").read_text())[-1]["step"] == steps


def test_the_main_models_settings_leave_the_baselines_cached(studied, sizes):
    changed = pending(studied, "study", set=[*sizes, "network.attention=false", "finetune.steps=7"])
    assert [name for name in changed if "uw" in name or "bow" in name or "pretrained" in name] == []


@pytest.fixture
def mixed_set(data):
    """The test cases, with fewer sentences and more endings."""
    _, *cases = csv.reader((data / "cloze/test.csv").read_text().splitlines())
    rows = [
        {"context": row[1 + n % 4 : 5], "endings": [*row[5:7], "It was over.", "Nobody came."][: 2 + n % 3], "label": 0}
        for n, row in enumerate(cases)
    ]
    (data / "mixed.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return f"sets.mixed.path={data}/mixed.jsonl"


def test_flipped_test_labels_and_a_further_set_change_no_choice(store, data, sizes, mixed_set, browse):
    rewrite(data / "cloze/test.csv", lambda row: [*row[:-1], 3 - int(row[-1])])
    options = {"data": data, "set": [*sizes, mixed_set]}
    ran = build(store, "study", **options)
    assert {name.partition("-")[0] for name in ran} == {"cloze", "evaluate", "overlap", "study"}
    rows = predictions(store, **options)
    assert [row for row in rows if row["split"] != "mixed"] == predictions(store, set=sizes)
    ending_counts = {(row["system"], row["id"], len(row["scores"])) for row in rows if row["split"] == "mixed"}
    assert ending_counts == {(system, str(n + 1), 2 + n % 3) for system in SYSTEMS for n in range(10)}

    page = browse(folder(store, "study", **options) / "report.html")
    assert page.locator("#set-mixed tbody tr").count() == len(SYSTEMS)
    page.select_option("#set", "mixed")
    page.locator("#cases summary").nth(2).click()
    for text in ("Wrong: Nobody came.", "score 4", "weight in training"):
        assert text in page.inner_text("#cases")


def test_swapped_endings_swap_every_choice(store, data, sizes):
    for path in data.glob("cloze/*"):
        rewrite(path, lambda row: [*row[:5], row[6], row[5], 3 - int(row[7])])
    build(store, "study", data=data, set=sizes)
    pairs = zip(predictions(store, data=data, set=sizes), predictions(store, set=sizes), strict=True)
    assert {new["system"] for new, old in pairs if new["choice"] == old["choice"]} == {"first"}


def test_a_system_of_endings_alone_ignores_a_swapped_story(studied, sizes):
    swapped = [row for row in predictions(studied, set=sizes) if row["split"] == "test"]
    moved = {row["system"] for row in swapped if row["choice"] != row["swapped_choice"]}
    assert "pretrained-lm" in moved
    assert moved.isdisjoint({"bow", "embedding", "cnn", "uw-style", "first"})


def test_seeds_repeat_training_and_their_mean_is_reported(store, sizes):
    chosen = [*sizes, "study.seeds=2", "study.systems=scratch,scratch-no-attention,first"]
    ran = build(store, "study", set=chosen)
    assert [name for name in ran if name.startswith("finetune")] == [
        "finetune-scratch-seed-1",
        "finetune-scratch-no-attention-seed-1",
    ]
    found = {metric["system"]: metric for metric in metrics(store, set=chosen)}
    assert {name: len(metric["by_seed"]) for name, metric in found.items()} == {
        "scratch": 2,
        "scratch-no-attention": 2,
        "first": 1,
    }
    assert found["scratch"]["accuracy"] == pytest.approx(sum(found["scratch"]["by_seed"]) / 2)
    (claim,) = json.loads((folder(store, "study", set=chosen) / "verdicts.json").read_text())
    assert (claim["claim"], claim["verdict"]) == ("attention helps", "undecided")
    assert claim["comparisons"][0]["published"] == 0.029


MEMORY = """
from storycloze import Learner


class Memory(Learner):
    def fit(self, cases, answers):
        self.learned = {"right": [case.endings[answer - 1] for case, answer in zip(cases, answers)]}

    def score(self, cases):
        return {"known": [[ending in self.learned["right"] for ending in case.endings] for case in cases]}
"""


def test_a_users_own_system_and_variant_and_no_case_is_scored_by_a_fit_that_saw_it(store, tmp_path):
    (tmp_path / "mine.py").write_text(MEMORY)
    config = tmp_path / "mine.toml"
    config.write_text(
        'study.systems = ["memory", "wide"]\n'
        f'[systems.memory]\nscorer = "{tmp_path}/mine.py:Memory"\nsupervised = true\n'
        '[systems.wide]\nlike = "scratch"\nset.network.hidden = 24\n'
    )
    options = {"config": str(config), "set": ["evaluate.generated=0"]}
    assert build(store, "study", **options) == [
        "fit-memory",
        "evaluate-memory",
        "pretrain-wide",
        "finetune-wide",
        "evaluate-wide",
        "study",
    ]
    assert {sum(row["scores"]) for row in predictions(store, "evaluate-memory", **options)} == {0}
    (tmp_path / "mine.py").write_text(MEMORY.replace("known", "seen"))
    assert pending(store, "study", **options)["fit-memory"] == "mine.py changed"


def test_an_absent_tagger_leaves_systems_out_unless_they_are_named(store, sizes):
    absent = [*sizes, "tagger.model=absent_model", "report.systems=[]"]
    build(store, set=absent)
    assert {metric["system"] for metric in metrics(store, "report", set=absent)} & SUPERVISED == {
        "bow",
        "embedding",
        "uw-lm",
    }
    assert "spacy download absent_model" in (folder(store, "report", set=absent) / "report.html").read_text()
    with pytest.raises(InputError, match=r"fit-uw cannot run.*spacy download"):
        plan(store, "study", set=[*absent, "study.systems=uw"])


def test_with_a_model_from_elsewhere_the_default_report_needs_no_corpus(built):
    stages = plan(built, set=["report.systems=[]"], use=[f"pretrain={folder(built, 'pretrain')}"]).stages
    assert {"pairs", "evaluate-uw"} & {stage.name for stage in stages} == {"evaluate-uw"}


def test_no_validation_answers(store, data):
    rewrite(data / "cloze/validation.csv", lambda row: [*row[:-1], ""])
    with pytest.raises(InputError, match="validation set, which is missing or has no answers"):
        build(store, "study", data=data, set=["study.systems=bow"])
    build(store, data=data)
    assert "needs at least 5 stories" in artifact(store, "evaluate-bow", data=data).manifest.counts["left_out"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("study.systems=scrach", "Did you mean scratch"),
        ("systems.a.like=a", "cycle"),
        ("systems.a.set.network.hiden=3", "Did you mean set.network.hidden"),
        ("systems.a.set.data.books=x", "only the settings for how it is trained"),
        ("systems.first.needs=nothing", "no stage 'nothing'"),
        ("systems.uw-ml.set.finetune.steps=5", "no system 'uw-ml'. Did you mean uw-lm"),
        ("systems.hlstm.set.finetune.steps=5", "cannot have its own finetune.steps"),
        ("systems.a.scorer=mine.Scorer", "no scorer 'mine.Scorer'.*file.py:Class"),
        ("systems.a.scorer=absent.py:A", "Cannot read .*absent.py"),
        ("lm.model=/absent/model", "cannot load /absent/model"),
    ],
)
def test_a_bad_declaration_is_refused_before_any_work(store, sizes, assignment, message):
    with pytest.raises(InputError, match=message):
        build(store, "study", set=[*sizes, assignment], events=(events := []))
    assert events == []


def test_other_data_is_not_called_the_sample():
    assert roles_from_sample({"test": [{"digest": "0" * 64}]}) == []


def test_the_study_in_a_browser(studied, sizes, browse):
    page = browse(folder(studied, "study", set=sizes) / "report.html")
    assert "accuracy means nothing" in page.inner_text(".warning")
    assert page.locator("#supervised tbody tr").count() == len(SUPERVISED)
    assert page.locator("#story-use tbody tr").count() == len(SYSTEMS)
    assert page.inner_text("#claims").count("undecided") == 7
    assert "75.3 (Wang et al., Table 2)" in page.inner_text("#unsupervised")
    assert "| hlstm |" in page.locator("textarea").first.input_value()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("img[alt*=Margin]").count() == 1
    page.fill("#search", "SUNRISE")
    page.click("#cases summary")
    assert page.inner_text("#found") == "1 of 10 cases"
    for text in ("Right: Kim was glad", "weight in training", "hlstm writes"):
        assert text in page.inner_text("#cases")
    page.fill("#search", "")
    page.select_option("#system", "first")
    page.select_option("#filter", "wrong")
    assert page.inner_text("#found") == "5 of 10 cases"
    assert page.locator(".finding").count() == 2
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_story_text_stays_text_and_an_unlabelled_set_gets_no_accuracy(store, data, browse):
    trap = "</script><img src=x onerror=alert(1)><!-- ran."
    rewrite(data / "cloze/test.csv", lambda row: [trap, trap, *row[2:5], f"{trap} Yes.", row[6], ""])
    (data / "cloze/test.csv").rename(data / "cloze/<img src=x> test.csv")
    build(store, data=data)
    assert {metric["split"] for metric in metrics(store, "report", data=data)} == {"validation"}
    assert "test" in {row["split"] for row in predictions(store, "report", data=data)}
    page = browse(folder(store, "report", data=data) / "report.html")
    assert page.inner_text("#cases summary").startswith(trap)
    assert "<img src=x> test.csv" in page.text_content("body")
