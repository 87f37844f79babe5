import pytest
import torch

from flows.config.data_folder import SAMPLE
from model.bpe import train_sentencepiece
from model.data.batches import Batcher
from model.settings import BpeSettings
from model.tokenizer import Tokenizer


@pytest.fixture(scope="session")
def tokenizer():
    """Returns a tokenizer that needs no text stage, so that these tests also run on a GPU machine with no Beam."""
    with open(f"{SAMPLE}/rocstories/stories.csv") as file:
        return Tokenizer(train_sentencepiece(file.readlines(), BpeSettings(vocab_size=400)))


@pytest.fixture
def batcher(tokenizer):
    return Batcher(tokenizer, 64, torch.device("cpu"))
