"""Scores endings with a pretrained language model, zero-shot or fine-tuned.

A case is a story with its candidate endings. It may also have a `question`, and a `lead_in`: the start of the sentence
that each ending finishes. A scoring rule is one way to compute a score from log-probabilities. Some rules subtract a
baseline, which is the ending's log-probability without the story.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from transformers import Conv1D

from common.cases import Case, join_text
from common.job import Config
from model.evaluation.explanation import language_model_contributions, prefixes_of, sum_by_word
from model.evaluation.rules import RULES_WITHOUT_BASELINE, Likelihood, continuations, language_model_scores
from model.evaluation.system import Contributions, Scores, System, by_case
from model.folder import load_weights
from model.hardware import choose_device
from model.networks.matmul import lay_out_for_fast_matmul
from model.pretrained.checkpoint import running
from model.pretrained.loading import LmRequest, LmTokenizer, TokenIds, lm_hub_model, load_lm
from model.pretrained.packing import Continuation, ContinuationScorer
from model.pretrained.settings import LmSettings
from model.settings import ComputeSettings

# Used if the model's config has no context length, as in lm-evaluation-harness.
DEFAULT_CONTEXT_LENGTH = 2048


def _scoring_dtype(config: Config, device: torch.device) -> torch.dtype | None:
    """Returns the dtype that `lm.precision` asks for, or None to keep the checkpoint's dtype."""
    precision = config.section("lm", LmSettings).precision
    if precision != "auto":
        return getattr(torch, precision)
    # Load a tuned model in float32 even on a GPU, because tuned weights are always saved in float32.
    return None if device.type == "cuda" and "tune" not in config.inputs else torch.float32


def _load_for_scoring(config: Config, device: torch.device) -> Any:
    lm = load_lm(config, device, _scoring_dtype(config, device))
    for layer in lm.modules():
        if isinstance(layer, Conv1D):  # GPT-2's linear layer, which stores the transpose of nn.Linear's weight.
            layer.weight.data = lay_out_for_fast_matmul(layer.weight.data)
    return lm


class PretrainedLm(System):
    sees_parts = True

    def __init__(self, config: Config, is_tuned: bool = False, lm: Any = None) -> None:
        """Loads the language model and its tokenizer.

        Args:
            config: The system's configuration.
            is_tuned: Whether the `lm.model` setting names a model that a `tune` stage trained, such as an export.
            lm: An already loaded model to use instead, such as one that is being tuned.
        """
        super().__init__(config)
        self._hub_model = lm_hub_model(config)
        device = choose_device(config.section("compute", ComputeSettings).device)
        self.tokenizer = LmTokenizer(config)
        self.lm = _load_for_scoring(config, device) if lm is None else lm
        # As in lm-evaluation-harness, add a BOS token if the tokenizer does. A fine-tuned model always gets one,
        # because fine-tuning put a BOS token before every story.
        self._add_bos = self.tokenizer.adds_bos or is_tuned or "tune" in config.inputs
        context_length = getattr(self.lm.config.get_text_config(), "max_position_embeddings", DEFAULT_CONTEXT_LENGTH)
        # The last token is only predicted, so it needs no position in the context window.
        self._max_tokens = context_length + 1 - self._add_bos
        with running(self._hub_model, device):
            if "tune" in config.inputs:
                load_weights(config.inputs["tune"], self.lm)
            self._scorer = ContinuationScorer(self.lm, context_length)
        self.note = self._hub_model.provenance()
        self.contaminated = self._hub_model.is_contaminated()
        # Caches the log-probability of each (prompt, ending) pair without its story.
        self._unconditional: dict[tuple[str, str], float] = {}

    def score(self, cases: list[Case]) -> Scores:
        return language_model_scores(cases, self._likelihoods)

    def score_for(self, rule: str, cases: list[Case]) -> Scores:
        if rule not in RULES_WITHOUT_BASELINE:
            return self.score(cases)
        scores = language_model_scores(cases, partial(self._likelihoods, with_baseline=False))
        return {name: scores[name] for name in scores if name in RULES_WITHOUT_BASELINE}

    def contributions(self, cases: list[Case]) -> Contributions:
        return language_model_contributions(cases, self._word_likelihoods)

    def truncates(self, case: Case) -> bool:
        requests = map(self._request, continuations(case) or [case])
        return any(len(request.context) + request.longest_ending > self._max_tokens for request in requests)

    def _request(self, case: Case) -> LmRequest:
        return self.tokenizer.request(join_text(*case.context, case.question, case.lead_in), case.endings)

    def _likelihoods(self, cases: list[Case], with_baseline: bool = True) -> Iterator[list[Likelihood]]:
        """Yields the likelihoods of each case's endings.

        The unconditional log-probability omits the story, but keeps `question` and `lead_in`.
        """
        prompts = [[(join_text(case.question, case.lead_in), ending) for ending in case.endings] for case in cases]
        needed = dict.fromkeys(chain.from_iterable(prompts) if with_baseline else ())
        uncached = [pair for pair in needed if pair not in self._unconditional]
        unconditional = self._log_probs([self._request(Case("", [prompt], [ending])) for prompt, ending in uncached])
        self._unconditional.update((pair, total) for pair, (total,) in zip(uncached, unconditional, strict=True))
        requests = list(map(self._request, cases))
        for request, totals, pairs in zip(requests, self._log_probs(requests), prompts, strict=True):
            baselines = (self._unconditional.get(pair, 0) for pair in pairs)
            yield list(map(Likelihood, totals, baselines, map(len, request.endings)))

    def _log_probs(self, requests: list[LmRequest]) -> list[list[float]]:
        """Returns the log-probability of each request's endings."""
        # Nested by request, then by ending, then by window.
        windows = [self._windows(request) for request in requests]
        flat = [window for by_ending in windows for ending_windows in by_ending for window in ending_windows]
        with running(self._hub_model, self.lm.device):
            log_probs = iter(self._scorer.log_probs(flat))
        return [[sum(islice(log_probs, len(ending_windows))) for ending_windows in by_ending] for by_ending in windows]

    def _word_likelihoods(self, cases: list[Case]) -> list[list[np.ndarray]]:
        """Returns a table for each ending of each case. A row holds the fields of one word's `Likelihood`."""
        without_story = [case._replace(context=[], endings=[ending]) for case in cases for ending in case.endings]
        tables = []
        for with_story, alone in zip(self._word_log_probs(cases), self._word_log_probs(without_story), strict=True):
            conditional, tokens = with_story.T
            tables.append(np.column_stack([conditional, alone[:, 0], tokens, np.zeros_like(tokens)]))
        return by_case(tables, cases)

    def _word_log_probs(self, cases: list[Case]) -> Iterator[np.ndarray]:
        """Yields a table for each ending, with each word's log-probability and its number of tokens."""
        windows = [ending_windows for case in cases for ending_windows in self._windows(self._request(case))]
        with running(self._hub_model, self.lm.device):
            by_window = iter(self._scorer.token_log_probs(list(chain.from_iterable(windows))))
        by_ending = (np.concatenate(list(islice(by_window, len(ending_windows)))) for ending_windows in windows)
        for case in cases:
            for ending, log_probs in zip(case.endings, by_ending, strict=False):
                tokens, *prefixes = self._request(case._replace(endings=[ending, *prefixes_of(ending.split())])).endings
                table = sum_by_word(np.column_stack([log_probs, np.ones_like(log_probs)]), tokens, prefixes)
                # The lead-in is part of the prompt, so its words are not scored.
                yield np.pad(table, [(len(case.lead_in.split()), 0), (0, 0)])

    def _windows(self, request: LmRequest) -> list[list[Continuation]]:
        """Returns the windows in which each ending is scored. An ending that is too long for one window is split."""
        context, endings = request
        stride = self._max_tokens // 2
        first_window_length = max(stride, self._max_tokens - max(1, len(context)))
        # Reserve the same room for every ending, so that they all see the same truncated story.
        reserved_tokens = min(first_window_length, request.longest_ending)
        by_ending = []
        for ending in endings:
            windows = [self._continuation(context, ending[:first_window_length], reserved_tokens)]
            for start in range(first_window_length, len(ending), stride):
                part = ending[start : start + stride]
                windows.append(self._continuation(context + ending[:start], part, len(part)))
            by_ending.append(windows)
        return by_ending

    def _continuation(self, context: TokenIds, ending: TokenIds, reserved_tokens: int) -> Continuation:
        """Joins the context and the ending, truncating the context from the left to leave `reserved_tokens` free."""
        kept_context = context[-max(1, self._max_tokens - reserved_tokens) :]
        if self._add_bos or not kept_context:
            kept_context = [self.tokenizer.start, *kept_context]
        return Continuation((*kept_context, *ending), len(kept_context))
