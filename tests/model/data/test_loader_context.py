import numpy as np
import pytest

from model.data.chains import Chain
from model.data.loader import transform_chains
from model.settings import TrainSettings

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_one_sentence_of_context():
    chain = Chain(list("abc"), list(enumerate("abcd")))
    assert transform_chains([chain], TrainSettings(max_context=1), np.random.default_rng(0)) == [
        Chain(["a"], [(0, "a"), (1, "b")]),
        Chain(["b"], [(1, "c")]),
        Chain(["c"], [(1, "d")]),
    ]
