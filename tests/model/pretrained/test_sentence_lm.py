import json
import random

import numpy as np
import pytest
import torch

from common.cases import Case
from common.job import Config, Job
from common.tables import SIZES_FILE
from flows.api import load_system
from flows.config.experiment import full_experiment
from flows.config.load import load_settings
from flows.graph.build import build_graph
from model.pretrained import encoder
from model.pretrained.encoder import SentenceEncoder, encode_stories, read_story_vectors
from model.pretrained.sentence_lm import SentenceLm
from pipelines.pairs.chains import PairWriter
from tests.helpers import build

pytestmark = pytest.mark.usefixtures("module_in_process")

OUTCOMES = {"It rained.": "Tom was wet.", "The sun shone.": "Tom was warm.", "It snowed all night.": "Tom was cold."}


@pytest.fixture
def job(tiny_nli, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "SHARD_STORIES", 25)
    writer = PairWriter("stories")
    for number, weather in enumerate(random.Random(0).choices(list(OUTCOMES), k=60)):
        writer.add(str(number), 0, ["Tom woke."] * (number % 5) + [weather, "Tom went out.", OUTCOMES[weather]])
    writer.write(f"{tmp_path}/stories/train/stories-00000.parquet")
    (tmp_path / "stories" / SIZES_FILE).write_text(json.dumps({"train": {"stories": writer.size()}}))
    settings, inputs = {"encoder": {"model": str(tiny_nli)}}, {"stories": f"{tmp_path}/stories"}
    return Job("", f"{tmp_path}/encode", settings=settings, inputs=inputs)


def test_it_learns_what_follows_from_stories_alone_and_avoids_the_storys_own_sentences(job):
    encode_stories(job)
    system = SentenceLm(Config(settings=job.settings, inputs={"encode": job.output}), epochs=200, hidden=64)
    system.fit_text(iter([]))
    cases = [Case("", [weather, "Tom went out."], [*OUTCOMES.values(), weather]) for weather in OUTCOMES]
    assert list(map(np.argmax, system.score(cases)["score"])) == [0, 1, 2]
    assert [system.truncates(Case("", ["Hi."] * count, ["A.", "B."])) for count in (0, 4, 5)] == [False, False, True]


def test_an_interrupted_stage_encodes_only_what_is_missing(job, tmp_path, monkeypatch):
    encode_stories(job)
    whole, encode, encoded = read_story_vectors(job.output), SentenceEncoder.encode_last, []
    assert whole.shape == (60, 5, 16)
    (tmp_path / "encode/vectors-00002.safetensors").unlink()
    monkeypatch.setattr(SentenceEncoder, "encode_last", lambda *given: encoded.append(len(given[1])) or encode(*given))
    encode_stories(job)
    assert encoded == [10]
    assert torch.equal(read_story_vectors(job.output), whole)


@pytest.mark.parametrize(
    ("installed", "taken"), [((), ""), (("md",), "en_core_web_md"), (("md", "lg"), "en_core_web_lg")]
)
def test_word_vectors_come_from_an_installed_spacy_model(monkeypatch, installed, taken):
    monkeypatch.setattr("flows.graph.models.missing_libraries", lambda names: not names[0].endswith(installed))
    graph = build_graph(full_experiment(load_settings("demo", None, [])))
    assert graph["vectors"].settings["vectors"]["spacy_model"] == taken
    assert graph["vectors-lexvec"].settings["vectors"]["spacy_model"] == ""


def test_a_run_keeps_the_scorer_that_fitted_it(store, tiny_nli):
    earlier = ["systems.srinivasan.scorer=srinivasan", "systems.srinivasan.needs=finetune"]
    build(store, "fit-srinivasan", set=[*earlier, f"encoder.model={tiny_nli}"], name="old")
    (record,) = (path for path in store.glob("runs/*.json") if '"old"' in path.read_text())
    stored = json.loads(record.read_text())
    changed = {key: value for key, value in stored["changed"].items() if "srinivasan" not in key}
    record.write_text(json.dumps(stored | {"changed": changed}))  # They were the defaults then.
    assert "skip-thought" in load_system("srinivasan", store=store, run="old").note
