import json

import pytest
import torch
import transformers
from safetensors.torch import load_file

from common.cases import Case
from common.errors import InputError
from common.job import Config, Job
from common.tables import read_answers, read_cases
from flows.api import compare
from flows.config.data_folder import SAMPLE
from model.pretrained.loading import load_lm
from model.pretrained.packing import Continuation, ContinuationScorer
from model.pretrained.system import PretrainedLm
from model.pretrained.tuning import tune
from tests.helpers import folder

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_a_shared_story_scores_as_one_plain_pass_does(tiny_lm):
    system = PretrainedLm(Config(settings={"lm": {"model": str(tiny_lm)}}))
    stories = (["Tom ran.", "He fell."], ["Tom fell.", "He ran."], ["Sue baked a cake for her friend."])
    cases = [Case("", story, ["It hurt.", f"Then he went home {'again ' * i}."]) for i, story in enumerate(stories)]
    cases.append(Case("", stories[0], ["It hurt.", "He cried.", "He got up."]))

    def total(story, ending):
        before, after = system.tokenizer.tokens([story, f" {ending}"])
        before = before or [system.tokenizer.start]
        logits = system.lm(torch.tensor([[*before, *after]])).logits[0, len(before) - 1 : -1]
        return logits.log_softmax(-1)[range(len(after)), after].sum().item()

    scores = system.score(cases)
    for case, sums, gains in zip(cases, scores["sum"], scores["pmi"], strict=True):
        assert sums == pytest.approx([total(" ".join(case.context), ending) for ending in case.endings], abs=1e-3)
        assert gains == pytest.approx(
            [told - total("", text) for told, text in zip(sums, case.endings, strict=True)], abs=1e-3
        )


def test_a_language_model_reads_all_that_fits_and_every_token_of_an_ending(tiny_lm):
    system = PretrainedLm(Config(settings={"lm": {"model": str(tiny_lm)}}))

    def sums(sentences, endings=("It hurt.", "He won.")):
        cases = [Case("", [first, *["Tom ran."] * sentences], list(endings)) for first in ("Al sat.", "Jo won.")]
        return system.score(cases)["sum"], system.truncates(cases[0])

    per_sentence = len(system.tokenizer.tokens([" Tom ran."])[0])
    (first, second), is_cut = sums(990 // per_sentence)
    assert (first != second, is_cut) == (True, False)
    (first, second), is_cut = sums(1100 // per_sentence)
    assert (first, is_cut) == (pytest.approx(second), True)
    long = "Tom ran. " * (2100 // per_sentence)
    ((shorter, longer), _), is_cut = sums(1, [f"{long}It", f"{long}It hurt."])
    assert (longer < shorter, is_cut) == (True, True)


def test_a_language_model_reads_the_parts_of_a_case(tiny_lm):
    system = PretrainedLm(Config(settings={"lm": {"model": str(tiny_lm)}}))

    def total(prompt, ending):
        return system.score([Case("", [prompt], [ending])])["sum"][0][0]

    scores = system.score([Case("", ["Tom ran."], ["fell."], question="Then?", lead_in="He")])
    assert scores["pmi"] == [
        [pytest.approx(total("Tom ran. Then? He", "fell.") - total("Then? He", "fell."), abs=1e-3)]
    ]
    scores = system.score([Case("", ["Tom ran."], ["He fell."], following="It hurt.")])
    assert scores["sum"] == [[pytest.approx(total("Tom ran.", "He fell. It hurt."), abs=1e-3)]]


def test_pmi_does_not_tie_where_a_case_is_only_a_lead_in(tiny_lm):
    system = PretrainedLm(Config(settings={"lm": {"model": str(tiny_lm)}}))
    scores = system.score([Case("", [], ["sky.", "fridge."], lead_in="Tom opened the")])
    assert scores["pmi"] == scores["sum"]


def test_tuning_changes_only_the_weights_that_are_not_frozen(built, tiny_lm, tmp_path):
    settings = {"lm": {"model": str(tiny_lm)}, "tune": {"steps": 2, "batch_pairs": 10, "frozen": 0.95}}
    job = Job("", str(tmp_path), settings=settings, inputs={"stories": str(folder(built, "stories"))})
    tune(job)
    before, after = dict(load_lm(job).named_parameters()), load_file(tmp_path / "model.safetensors")
    changed = [not torch.equal(weight, after[name]) for name, weight in before.items()]
    assert changed == [False] * 10 + [True] * 6  # The feed-forward layer and the final norm.


def test_a_pretrained_models_sums_are_the_harnesss(tiny_lm):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    case = Case("", ["Tom ran.", "He"], ["fell down.", "sat. Then he left.", "won."])
    requests = [Instance("loglikelihood", {}, ("Tom ran. He", f" {ending}"), 0) for ending in case.endings]
    theirs = [total for total, _ in HFLM(str(tiny_lm), device="cpu").loglikelihood(requests)]
    ours = PretrainedLm(Config(settings={"lm": {"model": str(tiny_lm)}})).score([case])["sum"][0]
    assert ours == pytest.approx(theirs, abs=1e-3)


TASK = """
task: local_cloze
dataset_path: json
dataset_kwargs: {{data_files: {{test: {folder}/cases.jsonl}}, cache_dir: {folder}/cache}}
test_split: test
output_type: multiple_choice
doc_to_text: story
doc_to_choice: endings
doc_to_target: answer
metric_list: [{{metric: acc}}, {{metric: acc_norm}}]
"""


def test_the_harness_gets_the_accuracy_of_the_sum_rule_and_compare_reads_its_samples(built, tmp_path):
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    import flows.harness  # noqa: F401 (it registers the model)

    cloze = str(folder(built, "cloze"))
    rows = [
        {"story": " ".join(case.context), "endings": case.endings, "answer": answer - 1}
        for case, answer in zip(read_cases(cloze)["test"], read_answers(cloze, "test"), strict=True)
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "task.yaml").write_text(TASK.format(folder=tmp_path))
    tasks = TaskManager(include_path=str(tmp_path), include_defaults=False)
    model = {"folder": str(folder(built, "finetune"))}
    tracker = EvaluationTracker(output_path=str(tmp_path / "logged"))
    found = simple_evaluate("storycloze", model, ["local_cloze"], task_manager=tasks, evaluation_tracker=tracker)
    metrics = json.loads((folder(built, "evaluate") / "metrics.json").read_text())
    (ours,) = (metric["accuracy"] for metric in metrics if (metric["rule"], metric["split"]) == ("sum", "test"))
    assert found["results"]["local_cloze"]["acc,none"] == ours

    samples = found.pop("samples")
    tracker.save_results_aggregated(found, samples)
    tracker.save_results_samples("local_cloze", samples["local_cloze"])
    entries = [*tmp_path.rglob("samples_*.jsonl"), model["folder"], folder(built, "evaluate") / "predictions.parquet"]
    for rule in ("acc", "acc_norm"):
        compared = compare(f"{SAMPLE}/cloze/test.csv", entries, rule=rule)
        theirs = found["results"]["local_cloze"][f"{rule},none"]
        assert [system["accuracy"] for system in compared["systems"]] == [theirs] * 3
        assert compared["comparisons"][0]["rule_a"] == rule


def test_any_hugging_face_model_is_an_entry(tiny_lm, tiny_nli, command, tmp_path):
    cases = f"{SAMPLE}/cloze/test.csv"
    (tmp_path / "own.csv").write_text(command("predict", cases, f"--system=hf:{tiny_lm}", "--rule=acc_norm").out)
    found = compare(cases, [f"hf:{tiny_lm}", tmp_path / "own.csv", f"hf:{tiny_nli}"], rule="acc_norm")
    assert [row["rule"] for row in found["systems"]] == ["acc_norm", "given choices", "consistency"]
    assert (found["comparisons"][0]["only_a"], found["comparisons"][0]["only_b"]) == (0, 0)
    (tmp_path / "config.json").write_text('{"architectures": ["BertForMaskedLM"]}')
    with pytest.raises(InputError, match="is BertForMaskedLM"):
        compare(cases, [f"hf:{tmp_path}"])


@pytest.mark.parametrize(
    ("family", "sizes", "packs"),
    [
        ("Llama", {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}, True),
        ("Gemma2", {"hidden_size": 16, "intermediate_size": 16, "head_dim": 4, "sliding_window": 24}, True),
        ("Bloom", {"hidden_size": 16, "n_head": 2}, False),
        ("Mamba", {"hidden_size": 16}, False),
    ],
)
def test_packing_changes_no_score_in_any_kind_of_model(family, sizes, packs):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        vocab_size=50, num_hidden_layers=2, initializer_range=0.5, **sizes
    )
    lm = transformers.AutoModelForCausalLM.from_config(config).eval()
    stories = [torch.randint(3, 50, (length,)).tolist() for length in (1, 4, 4, 40)]
    endings = [[7], [7, 8, 9], [7, 9], [7, 8, 9]]
    continuations = [Continuation((*story, *ending), len(story)) for story in stories for ending in endings]

    def plain(tokens, start):
        log_probs = lm(torch.tensor([tokens])).logits[0].log_softmax(-1)
        return sum(log_probs[place - 1, tokens[place]].item() for place in range(start, len(tokens)))

    scorer = ContinuationScorer(lm, max_tokens=100)
    assert scorer.can_pack == packs
    assert scorer.log_probs(continuations) == pytest.approx([plain(*each) for each in continuations], abs=1e-3)
