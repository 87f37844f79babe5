"""The settings of the pretrained language models. Nothing here imports transformers."""

from dataclasses import dataclass

from common.settings import setting
from model.settings import TrainSettings


@dataclass(frozen=True)
class TuneSettings(TrainSettings):
    frozen: float = setting(
        0.0, "Share of the weights, from the input side, that stay as they are.", least=0, most=0.99
    )
