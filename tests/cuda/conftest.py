import pytest
import torch

from tests.helpers import ROOT


def pytest_runtest_setup():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")


@pytest.fixture(scope="session")
def prepared():
    """Maps the stages that prepare the text to their folders in a released store."""
    store = ROOT / "tests/fixtures/store-149995e"
    return {stage: str(next(store.glob(f"{stage}/*"))) for stage in ("pairs", "stories", "cloze", "bpe")}
