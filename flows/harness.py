"""Lets lm-evaluation-harness score a model folder.

python -m flows.harness --model storycloze --model_args folder=DIR --tasks TASK
"""

from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model

from common.sentences import split_story
from model.api import StoryModel

__all__ = ["HarnessModel"]


@register_model("storycloze")
class HarnessModel(LM):
    """A continuation is scored as one whole sentence. A context with line ends has a sentence on each line."""

    def __init__(self, folder: str, device: str | None = None, **_: Any) -> None:
        super().__init__()
        # The harness asks for a GPU by default, whether there is one or not.
        self.model = StoryModel(folder, "cpu" if device == "cpu" else "auto")

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        cases = [(split_story(context), [ending]) for context, ending in (request.args for request in requests)]
        return [(total, False) for (total,) in self.model.score_many(cases, "sum")]

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        texts = (split_story(request.args[0]) for request in requests)
        pairs = ([(text[max(0, i - 20) : i], [text[i]]) for i in range(len(text))] for text in texts)
        return [sum(total for (total,) in self.model.score_many(own, "sum")) for own in pairs]

    def generate_until(self, requests: list[Instance]) -> list[str]:
        return [self.model.generate(split_story(request.args[0]))[0] for request in requests]


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
