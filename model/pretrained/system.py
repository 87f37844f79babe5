"""Scores endings with a pretrained language model, zero-shot or fine-tuned."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import torch

from common.cases import Case, join_text
from common.job import Config
from model.evaluation.rules import RULES_WITHOUT_BASELINE, Likelihood, continuations, language_model_scores
from model.evaluation.system import Scores, System
from model.folder import load_weights
from model.hardware import choose_device
from model.pretrained.checkpoint import running
from model.pretrained.loading import LmRequest, LmTokenizer, TokenIds, lm_hub_model, load_lm
from model.pretrained.packing import Continuation, ContinuationScorer
from model.pretrained.settings import LmSettings
from model.settings import ComputeSettings

# For a model whose configuration states none, as in lm-evaluation-harness.
DEFAULT_CONTEXT_LENGTH = 2048


def _scoring_dtype(config: Config, device: torch.device) -> torch.dtype | None:
    """Returns the dtype that `lm.precision` asks for, or None for the checkpoint's own."""
    precision = config.section("lm", LmSettings).precision
    if precision != "auto":
        return getattr(torch, precision)
    # Tuned weights are saved in float32, whatever the dtype of the model that they started from.
    return None if device.type == "cuda" and "tune" not in config.inputs else torch.float32


class PretrainedLm(System):
    sees_parts = True

    def __init__(self, config: Config, is_tuned: bool = False) -> None:
        """`is_tuned` says that `lm.model` itself holds the weights of a `tune` stage, as in an export."""
        super().__init__(config)
        self._model = lm_hub_model(config)
        device = choose_device(config.section("compute", ComputeSettings).device)
        self.tokenizer = LmTokenizer(config)
        self.lm = load_lm(config, device, _scoring_dtype(config, device))
        # As lm-evaluation-harness does, unless tuning has put the BOS token before every story.
        self._add_bos = self.tokenizer.adds_bos or is_tuned or "tune" in config.inputs
        context_length = getattr(self.lm.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT_LENGTH)
        # The last token is predicted, and never read.
        self._max_tokens = context_length + 1 - self._add_bos
        with running(self._model, device):
            if "tune" in config.inputs:
                load_weights(config.inputs["tune"], self.lm)
            self._scorer = ContinuationScorer(self.lm, context_length)
        self.note, self.contaminated = self._model.provenance(), self._model.is_contaminated()
        # By prompt and ending, log-probabilities with no story.
        self._unconditional: dict[tuple[str, str], float] = {}

    def score(self, cases: list[Case]) -> Scores:
        return language_model_scores(cases, self._likelihoods)

    def score_for(self, rule: str, cases: list[Case]) -> Scores:
        if rule not in RULES_WITHOUT_BASELINE:
            return self.score(cases)
        scores = language_model_scores(cases, partial(self._likelihoods, with_baseline=False))
        return {name: scores[name] for name in scores if name in RULES_WITHOUT_BASELINE}

    def truncates(self, case: Case) -> bool:
        requests = map(self._request, continuations(case) or [case])
        return any(len(request.context) + request.longest_ending > self._max_tokens for request in requests)

    def _request(self, case: Case) -> LmRequest:
        return self.tokenizer.request(join_text(*case.context, case.question, case.lead_in), case.endings)

    def _likelihoods(self, cases: list[Case], with_baseline: bool = True) -> Iterator[list[Likelihood]]:
        """Yields each case's likelihoods. Without its story, an ending still follows the question and the lead-in."""
        prompts = [[(join_text(case.question, case.lead_in), ending) for ending in case.endings] for case in cases]
        needed = dict.fromkeys(chain.from_iterable(prompts) if with_baseline else ())
        new = [pair for pair in needed if pair not in self._unconditional]
        unconditional = self._log_probs([self._request(Case("", [prompt], [ending])) for prompt, ending in new])
        self._unconditional.update((pair, total) for pair, (total,) in zip(new, unconditional, strict=True))
        requests = list(map(self._request, cases))
        for request, totals, pairs in zip(requests, self._log_probs(requests), prompts, strict=True):
            yield list(
                map(Likelihood, totals, (self._unconditional.get(pair, 0) for pair in pairs), map(len, request.endings))
            )

    def _log_probs(self, requests: list[LmRequest]) -> list[list[float]]:
        """Returns the log-probability of each request's endings."""
        windows = [self._windows(request) for request in requests]
        with running(self._model, self.lm.device):
            found = iter(self._scorer.log_probs([window for request in windows for own in request for window in own]))
        return [[sum(islice(found, len(own))) for own in request] for request in windows]

    def _windows(self, request: LmRequest) -> list[list[Continuation]]:
        """Returns the parts in which each ending is scored: one, or a sliding window's if it does not fit."""
        (context, endings), stride = request, self._max_tokens // 2
        first = max(stride, self._max_tokens - max(1, len(context)))
        # The story is cut alike for all its endings.
        longest = min(first, request.longest_ending)
        return [
            [
                self._continuation(context, ending[:first], longest),
                *(
                    self._continuation(context + ending[:start], part := ending[start : start + stride], len(part))
                    for start in range(first, len(ending), stride)
                ),
            ]
            for ending in endings
        ]

    def _continuation(self, context: TokenIds, ending: TokenIds, room: int) -> Continuation:
        """Keeps as much of the context's end as leaves room for so many tokens."""
        kept = context[-max(1, self._max_tokens - room) :]
        kept = [self.tokenizer.start, *kept] if self._add_bos or not kept else kept
        return Continuation((*kept, *ending), len(kept))
