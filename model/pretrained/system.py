"""The system of a pretrained language model, as it is or tuned."""

from collections.abc import Iterator
from itertools import groupby

import torch
from torch.nn.utils.rnn import pad_sequence

from common.job import Job
from common.tables import Case
from model.evaluation.rules import Likelihood, by_rule
from model.evaluation.system import Scores, System
from model.folder import load_weights
from model.hardware import choose_device
from model.networks.products import FastProducts
from model.pretrained.loading import LmTokenizer, lm_of, load_lm
from model.settings import ComputeSettings

BATCH_ENDINGS = 32
CONTEXT_TOKENS, ENDING_TOKENS = 380, 128
Tokens = list[int]


class PretrainedLm(System):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.lm, self.tokenizer = load_lm(job), LmTokenizer(job)
        if "tune" in job.inputs:
            load_weights(job.inputs["tune"], self.lm)
        self.lm.to(choose_device(job.section("compute", ComputeSettings).device)).eval()
        # As lm-evaluation-harness does, unless tuning has put the mark before every story.
        self._marks_start = self.tokenizer.marks_start or "tune" in job.inputs
        self.note = f"{lm_of(job).short_name}, which may have met the sets on the web"
        self._alone: dict[str, float] = {}

    def score(self, cases: list[Case]) -> Scores:
        stories = list(map(self._as_context, self.tokenizer.tokens([" ".join(case.context) for case in cases])))
        endings = {text: self.tokenizer.encode([text], ENDING_TOKENS)[0] for case in cases for text in case.endings}
        new = [text for text in endings if text not in self._alone]
        alone = self._sums([self._as_context([])] * len(new), [[endings[text]] for text in new])
        self._alone.update((text, total) for text, (total,) in zip(new, alone, strict=True))
        told = self._sums(stories, [[endings[text] for text in case.endings] for case in cases])
        return by_rule(
            [
                Likelihood(total, self._alone[text], len(endings[text]))
                for text, total in zip(case.endings, totals, strict=True)
            ]
            for case, totals in zip(cases, told, strict=True)
        )

    def _as_context(self, story: Tokens) -> Tokens:
        kept = story[-CONTEXT_TOKENS:]
        return [self.tokenizer.start, *kept] if self._marks_start or not kept else kept

    def _sums(self, contexts: list[Tokens], endings: list[list[Tokens]]) -> list[list[float]]:
        """The log-probability of each context's endings."""
        sums: dict[int, list[float]] = {}
        for batch in _batches(contexts, endings):
            with FastProducts():
                found = self._batch_sums([contexts[i] for i in batch], [ending for i in batch for ending in endings[i]])
            sums.update(zip(batch, found.view(len(batch), -1).tolist(), strict=True))
        return [sums[i] for i in range(len(contexts))]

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


def _batches(contexts: list[Tokens], endings: list[list[Tokens]]) -> Iterator[list[int]]:
    """Of cases with one length of context and one number of endings."""

    def shape(case: int) -> tuple[int, int]:
        return len(contexts[case]), len(endings[case])

    order = sorted(range(len(contexts)), key=lambda case: (shape(case), max(map(len, endings[case]))))
    for (_, ending_count), group in groupby(order, shape):
        alike, size = list(group), max(1, BATCH_ENDINGS // ending_count)
        yield from (alike[i : i + size] for i in range(0, len(alike), size))
