import pytest

from common.job import Job
from flows.config.load import load_settings
from flows.config.schema import by_section, row_sections
from tests.helpers import TINY, folder


@pytest.fixture
def job(built, tmp_path):
    def job(name, *assignments):
        settings = load_settings("demo", None, [*TINY, "compute.device=cpu", "pretrain.steps=12", *assignments])
        inputs = {stage: str(folder(built, stage)) for stage in ("pairs", "bpe", "cloze")}
        sections = by_section(settings, ["network", "pretrain", "compute"]) | row_sections(
            settings, "corpora", "weight"
        )
        return Job("model.training.stages.pretrain", str(tmp_path / name), settings=sections, inputs=inputs)

    return job
