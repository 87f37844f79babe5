"""Scores endings with a pretrained language model, zero-shot or fine-tuned."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from common.cases import Case, join_text
from common.job import Config
from model.evaluation.rules import Likelihood, continuations, language_model_scores
from model.evaluation.system import Scores, System
from model.folder import load_weights
from model.hardware import choose_device
from model.networks.matmul import FastMatmulMode
from model.pretrained.loading import LmTokenizer, lm_hub_model, load_lm
from model.settings import ComputeSettings
from model.tokenizer import NO_LIMIT

BATCH_ENDINGS, BATCH_TOKENS = 32, 8192
# For a model whose configuration states none, as in lm-evaluation-harness.
DEFAULT_CONTEXT_LENGTH = 2048
TokenIds = list[int]


class LmRequest(NamedTuple):
    context: TokenIds
    endings: list[TokenIds]

    @property
    def longest_ending(self) -> int:
        return max(map(len, self.endings))


class PretrainedLm(System):
    sees_parts = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.lm, self.tokenizer = load_lm(config), LmTokenizer(config)
        if "tune" in config.inputs:
            load_weights(config.inputs["tune"], self.lm)
        self.lm.to(choose_device(config.section("compute", ComputeSettings).device)).eval()
        # As lm-evaluation-harness does, unless tuning has put the BOS token before every story.
        self._add_bos = self.tokenizer.adds_bos or "tune" in config.inputs
        context_length = getattr(self.lm.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT_LENGTH)
        # The last token is predicted, and never read.
        self._max_tokens = context_length + 1 - self._add_bos
        model = lm_hub_model(config)
        self.note, self.contaminated = model.provenance(), model.is_contaminated()
        # By prompt and ending, log-probabilities with no story.
        self._unconditional: dict[tuple[str, str], float] = {}

    def score(self, cases: list[Case]) -> Scores:
        return language_model_scores(cases, self._likelihoods)

    def truncates(self, case: Case) -> bool:
        requests = map(self._request, continuations(case) or [case])
        return any(len(request.context) + request.longest_ending > self._max_tokens for request in requests)

    def _request(self, case: Case) -> LmRequest:
        (context,) = self.tokenizer.tokens([join_text(*case.context, case.question, case.lead_in)])
        return LmRequest(context, self.tokenizer.encode(case.endings, NO_LIMIT))

    def _likelihoods(self, cases: list[Case]) -> Iterator[list[Likelihood]]:
        """Yields each case's likelihoods. Without its story, an ending still follows the question and the lead-in."""
        prompts = [[(join_text(case.question, case.lead_in), ending) for ending in case.endings] for case in cases]
        new = list(dict.fromkeys(pair for pairs in prompts for pair in pairs if pair not in self._unconditional))
        unconditional = self._log_probs([self._request(Case("", [prompt], [ending])) for prompt, ending in new])
        self._unconditional.update((pair, total) for pair, (total,) in zip(new, unconditional, strict=True))
        requests = list(map(self._request, cases))
        for request, totals, pairs in zip(requests, self._log_probs(requests), prompts, strict=True):
            yield list(map(Likelihood, totals, map(self._unconditional.__getitem__, pairs), map(len, request.endings)))

    def _log_probs(self, requests: list[LmRequest]) -> list[list[float]]:
        """Returns the log-probability of each request's endings. One that does not fit takes a sliding window."""
        stride = self._max_tokens // 2
        limits = [max(stride, self._max_tokens - max(1, len(request.context))) for request in requests]
        first_windows = [
            LmRequest(context, [ending[:limit] for ending in endings])
            for (context, endings), limit in zip(requests, limits, strict=True)
        ]
        sums = self._window_log_probs(first_windows)
        for (context, endings), limit, totals in zip(requests, limits, sums, strict=True):
            for index, ending in enumerate(endings):
                for start in range(limit, len(ending), stride):
                    window = LmRequest(context + ending[:start], [ending[start : start + stride]])
                    totals[index] += self._window_log_probs([window])[0][0]
        return sums

    def _window_log_probs(self, requests: list[LmRequest]) -> list[list[float]]:
        requests = list(map(self._truncate, requests))
        sums: dict[int, list[float]] = {}
        for batch in _batches(requests):
            endings = [ending for i in batch for ending in requests[i].endings]
            with FastMatmulMode():
                found = self._batch_log_probs([requests[i].context for i in batch], endings)
            sums.update(zip(batch, found.view(len(batch), -1).tolist(), strict=True))
        return [sums[i] for i in range(len(requests))]

    def _truncate(self, request: LmRequest) -> LmRequest:
        """Returns the request with as much of the context's end as fits before its longest ending."""
        kept = request.context[-max(1, self._max_tokens - request.longest_ending) :]
        return request._replace(context=[self.tokenizer.start, *kept] if self._add_bos or not kept else kept)

    @torch.no_grad()
    def _batch_log_probs(self, contexts: list[TokenIds], endings: list[TokenIds]) -> torch.Tensor:
        """Returns each ending's log-probability. A context is read once, and its endings share the KV cache."""
        stories, copies, cache = torch.tensor(contexts, device=self.lm.device), len(endings) // len(contexts), None
        labels = pad_sequence(list(map(torch.tensor, endings)), batch_first=True, padding_value=-1).to(self.lm.device)
        if stories.shape[1] > 1:
            cache = self.lm.base_model(stories[:, :-1], use_cache=True).cache
            cache.reorder_cache(torch.arange(len(stories), device=stories.device).repeat_interleave(copies))
        inputs = torch.cat([stories[:, -1:].repeat_interleave(copies, 0), labels[:, :-1].clamp(min=0)], 1)
        logits = self.lm(inputs, cache=cache).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), ignore_index=-1, reduction="none"
        )
        return -losses.view_as(labels).sum(1)


def _batches(requests: list[LmRequest]) -> Iterator[list[int]]:
    """Yields the indices of batches of requests that have one length of context and one number of endings."""

    def shape(number: int) -> tuple[int, int]:
        return len(requests[number].context), len(requests[number].endings)

    order = sorted(range(len(requests)), key=lambda number: (shape(number), requests[number].longest_ending))
    for (context_length, ending_count), group in groupby(order, shape):
        same_shape = list(group)
        endings = min(BATCH_ENDINGS, BATCH_TOKENS // (context_length + requests[same_shape[-1]].longest_ending))
        size = max(1, endings // ending_count)
        yield from (same_shape[i : i + size] for i in range(0, len(same_shape), size))
