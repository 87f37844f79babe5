import pytest
import torch

from model.data.batches import Batcher
from model.tokenizer import Tokenizer
from tests.helpers import folder


@pytest.fixture(scope="session")
def tokenizer(built):
    return Tokenizer((folder(built, "bpe") / "tokenizer.model").read_bytes())


@pytest.fixture
def batcher(tokenizer):
    return Batcher(tokenizer, 64, torch.device("cpu"))
