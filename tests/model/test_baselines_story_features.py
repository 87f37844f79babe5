"""The supervised systems that read the story, on cases whose endings tell nothing alone."""

import random

import numpy as np
import pytest

from common.cases import Case
from common.job import Config
from model.baselines.cai import Cai
from model.baselines.linguistic import Chaturvedi, Lin
from model.baselines.mihaylov import Mihaylov
from model.baselines.srinivasan import OnSkipThought
from model.pretrained.srinivasan import OnPretrainedEncoder
from tests.helpers import folder
from tests.model.word_vectors import GLOVE, vectors_from

pytestmark = pytest.mark.usefixtures("module_in_process")


@pytest.mark.parametrize("kind", [Cai, Chaturvedi, Lin, Mihaylov, OnSkipThought, OnPretrainedEncoder])
def test_a_system_learns_that_an_ending_keeps_the_storys_mood(kind, built, tiny_nli, tmp_path):
    inputs = {stage: str(folder(built, stage)) for stage in ("stories", "finetune")}
    system = kind(
        Config(settings={"encoder": {"model": str(tiny_nli)}}, inputs=inputs | vectors_from(tmp_path, GLOVE).inputs)
    )
    system.epochs = 100
    endings = ["Tom was happy.", "Tom was angry."]
    answers = random.Random(0).choices([1, 2], k=64)
    system.fit([Case("", ["It began.", endings[answer - 1]], endings) for answer in answers], answers)
    unseen = [Case("", ["It rained.", ending], endings) for ending in endings]
    assert list(map(np.argmax, system.score(unseen)["score"])) == [0, 1]
