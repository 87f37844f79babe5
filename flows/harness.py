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

# In a rolling log-likelihood, each sentence is conditioned on at most this many preceding sentences.
ROLLING_CONTEXT_SENTENCES = 20


@register_model("storycloze")
class HarnessModel(LM):
    """Adapts a model folder to lm-evaluation-harness, under the model name `storycloze`.

    A continuation is treated as one whole sentence, and its score is its total log-probability (the `sum` rule). A
    context that contains newlines is read as one sentence per line. Any other context is split into sentences.

    Args:
        folder: The path or URL of a model folder.
        device: `cpu` forces the CPU. Any other value uses a GPU if one is available.

    Example:
        >>> lm_eval.simple_evaluate(HarnessModel("artifacts/finetune/KEY-1"), tasks=["hellaswag"])
    """

    def __init__(self, folder: str, device: str | None = None, **_: Any) -> None:
        super().__init__()
        # The harness requests a GPU by default, even on a machine that has none.
        self.model = StoryModel(folder, "cpu" if device == "cpu" else "auto")

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        """Returns (log-probability, is_greedy) for each continuation. `is_greedy` is always False."""
        cases = [(split_story(context), [ending]) for context, ending in (request.args for request in requests)]
        return [(total, False) for (total,) in self.model.score_many(cases, "sum")]

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        """Returns each text's log-probability, summed over its sentences."""
        totals = []
        for request in requests:
            sentences = split_story(request.args[0])
            cases = [
                (sentences[max(0, index - ROLLING_CONTEXT_SENTENCES) : index], [sentence])
                for index, sentence in enumerate(sentences)
            ]
            totals.append(sum(score for (score,) in self.model.score_many(cases, "sum")))
        return totals

    def generate_until(self, requests: list[Instance]) -> list[str]:
        """Returns one greedily decoded sentence for each context. The requests' stop sequences are ignored."""
        return [self.model.generate(split_story(request.args[0]))[0] for request in requests]


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
