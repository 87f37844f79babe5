"""Fixtures for the whole study on the sample, its tiny pretrained models, and a browser for its pages."""

import shutil
from pathlib import Path

import pytest

from flows.config.data_folder import SAMPLE
from tests.helpers import build
from tests.in_process import stages_in_process
from tests.model.tiny_nli import save_tiny_nli


@pytest.fixture(scope="module")
def module_in_process():
    with stages_in_process():
        yield


@pytest.fixture(scope="session")
def tiny_lm(tmp_path_factory):
    """A GPT-2 with random weights."""
    import tokenizers
    import torch
    import transformers

    folder, pieces = tmp_path_factory.mktemp("tiny-lm"), tokenizers.ByteLevelBPETokenizer()
    pieces.train([f"{SAMPLE}/rocstories/stories.csv"], 400, special_tokens=["<s>"], show_progress=False)
    tokenizer = tokenizers.Tokenizer.from_str(pieces.to_str())
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>").save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=400, n_embd=16, n_layer=1, n_head=2, initializer_range=0.5)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_nli(tmp_path_factory):
    return save_tiny_nli(tmp_path_factory.mktemp("tiny-nli"))


@pytest.fixture(scope="session")
def sizes(tiny_lm, tiny_nli, tmp_path_factory):
    larger = save_tiny_nli(tmp_path_factory.mktemp("larger-nli"), num_hidden_layers=4)
    models = [
        f"lm.model={tiny_lm}",
        f"nli.model={tiny_nli}",
        f"encoder.model={tiny_nli}",
        f"systems.entailment-large.set.nli.model={larger}",
    ]
    return [
        *models,
        "evaluate.generated=1",
        "systems.uw-lm.set.finetune.steps=3",
        "vectors.width=8",
        "systems.sentence-lm.options.hidden=8",
    ]


@pytest.fixture(scope="session")
def studied(built, sizes, tmp_path_factory):
    store = shutil.copytree(built, Path(tmp_path_factory.mktemp("studied"), "store"))
    with stages_in_process():
        build(store, "study", set=sizes)
    return store


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def browse(browser):
    """Opens a page, which must raise no error and ask for no other file."""
    page, strays, opened = browser.new_page(), [], set()
    page.on("pageerror", lambda error: strays.append(error))
    page.on("request", lambda request: request.url.startswith("data:") or strays.append(request.url))

    def browse(path, address=""):
        opened.add(path.as_uri())
        page.goto("about:blank")
        page.goto(path.as_uri() + address)
        return page

    yield browse
    page.close()
    assert set(strays) == opened
