"""The system of a pretrained language model, as it is or tuned."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from common.cases import Case, join_text
from common.job import Job
from model.evaluation.rules import Likelihood, continuations, language_model_scores
from model.evaluation.system import Scores, System
from model.folder import load_weights
from model.hardware import choose_device
from model.networks.products import FastProducts
from model.pretrained.loading import LmTokenizer, lm_of, load_lm
from model.settings import ComputeSettings
from model.tokenizer import NO_LIMIT

BATCH_ENDINGS, BATCH_TOKENS = 32, 8192
# For a model whose configuration states none, as in lm-evaluation-harness.
DEFAULT_CONTEXT_LENGTH = 2048
Tokens = list[int]


class Request(NamedTuple):
    context: Tokens
    endings: list[Tokens]

    @property
    def longest_ending(self) -> int:
        return max(map(len, self.endings))


class PretrainedLm(System):
    sees_parts = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.lm, self.tokenizer = load_lm(job), LmTokenizer(job)
        if "tune" in job.inputs:
            load_weights(job.inputs["tune"], self.lm)
        self.lm.to(choose_device(job.section("compute", ComputeSettings).device)).eval()
        # As lm-evaluation-harness does, unless tuning has put the mark before every story.
        self._marks_start = self.tokenizer.marks_start or "tune" in job.inputs
        context_length = getattr(self.lm.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT_LENGTH)
        # The last token is predicted, and never read.
        self._most_tokens = context_length + 1 - self._marks_start
        model = lm_of(job)
        self.note, self.contaminated = model.provenance(), model.is_contaminated()
        # By prompt and ending, log-probabilities with no story.
        self._alone: dict[tuple[str, str], float] = {}

    def score(self, cases: list[Case]) -> Scores:
        return language_model_scores(cases, self._likelihoods)

    def truncates(self, case: Case) -> bool:
        requests = map(self._request, continuations(case) or [case])
        return any(len(request.context) + request.longest_ending > self._most_tokens for request in requests)

    def _request(self, case: Case) -> Request:
        (context,) = self.tokenizer.tokens([join_text(*case.context, case.question, case.lead_in)])
        return Request(context, self.tokenizer.encode(case.endings, NO_LIMIT))

    def _likelihoods(self, cases: list[Case]) -> Iterator[list[Likelihood]]:
        """Without its story, an ending still comes after the question and the lead-in."""
        bare = [[(join_text(case.question, case.lead_in), ending) for ending in case.endings] for case in cases]
        new = list(dict.fromkeys(pair for pairs in bare for pair in pairs if pair not in self._alone))
        alone = self._sums([self._request(Case("", [prompt], [ending])) for prompt, ending in new])
        self._alone.update((pair, total) for pair, (total,) in zip(new, alone, strict=True))
        requests = list(map(self._request, cases))
        for request, totals, pairs in zip(requests, self._sums(requests), bare, strict=True):
            yield list(map(Likelihood, totals, map(self._alone.__getitem__, pairs), map(len, request.endings)))

    def _sums(self, requests: list[Request]) -> list[list[float]]:
        """The log-probability of each request's endings. One that does not fit is scored in a sliding window."""
        stride = self._most_tokens // 2
        rooms = [max(stride, self._most_tokens - max(1, len(request.context))) for request in requests]
        starts = [
            Request(context, [ending[:room] for ending in endings])
            for (context, endings), room in zip(requests, rooms, strict=True)
        ]
        sums = self._window_sums(starts)
        for (context, endings), room, totals in zip(requests, rooms, sums, strict=True):
            for place, ending in enumerate(endings):
                for start in range(room, len(ending), stride):
                    window = Request(context + ending[:start], [ending[start : start + stride]])
                    totals[place] += self._window_sums([window])[0][0]
        return sums

    def _window_sums(self, requests: list[Request]) -> list[list[float]]:
        requests = list(map(self._within_window, requests))
        sums: dict[int, list[float]] = {}
        for batch in _batches(requests):
            endings = [ending for i in batch for ending in requests[i].endings]
            with FastProducts():
                found = self._batch_sums([requests[i].context for i in batch], endings)
            sums.update(zip(batch, found.view(len(batch), -1).tolist(), strict=True))
        return [sums[i] for i in range(len(requests))]

    def _within_window(self, request: Request) -> Request:
        """As much of the context's end as fits before its longest ending."""
        kept = request.context[-max(1, self._most_tokens - request.longest_ending) :]
        return request._replace(context=[self.tokenizer.start, *kept] if self._marks_start or not kept else kept)

    @torch.no_grad()
    def _batch_sums(self, contexts: list[Tokens], endings: list[Tokens]) -> torch.Tensor:
        """Contexts of one length are read once, and their endings share the cache."""
        stories, copies, cache = torch.tensor(contexts, device=self.lm.device), len(endings) // len(contexts), None
        wanted = pad_sequence(list(map(torch.tensor, endings)), batch_first=True, padding_value=-1).to(self.lm.device)
        if stories.shape[1] > 1:
            cache = self.lm.base_model(stories[:, :-1], use_cache=True).cache
            cache.reorder_cache(torch.arange(len(stories), device=stories.device).repeat_interleave(copies))
        given = torch.cat([stories[:, -1:].repeat_interleave(copies, 0), wanted[:, :-1].clamp(min=0)], 1)
        logits = self.lm(given, cache=cache).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), wanted.flatten(), ignore_index=-1, reduction="none"
        )
        return -losses.view_as(wanted).sum(1)


def _batches(requests: list[Request]) -> Iterator[list[int]]:
    """Of requests with one length of context and one number of endings."""

    def shape(number: int) -> tuple[int, int]:
        return len(requests[number].context), len(requests[number].endings)

    order = sorted(range(len(requests)), key=lambda number: (shape(number), requests[number].longest_ending))
    for (context_length, ending_count), group in groupby(order, shape):
        alike = list(group)
        endings = min(BATCH_ENDINGS, BATCH_TOKENS // (context_length + requests[alike[-1]].longest_ending))
        size = max(1, endings // ending_count)
        yield from (alike[i : i + size] for i in range(0, len(alike), size))
