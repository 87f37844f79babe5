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
from model.hardware import Hardware
from model.pretrained.loading import LmTokenizer, load_lm
from model.pretrained.settings import LmSettings
from model.settings import ComputeSettings

BATCH_CASES = 16
CONTEXT_TOKENS, ENDING_TOKENS = 380, 128
Tokens = list[int]


class PretrainedLm(System):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.lm, self.tokenizer = load_lm(job), LmTokenizer(job)
        if "tune" in job.inputs:
            load_weights(job.inputs["tune"], self.lm)
        self.lm.to(Hardware.set_up(job.section("compute", ComputeSettings)).device).eval()
        name = job.section("lm", LmSettings).model.rstrip("/").rpartition("/")[2]
        self.note = f"{name}, which may have met the cloze sets on the web"
        self._alone: dict[str, float] = {}

    def score(self, cases: list[Case]) -> Scores:
        start = [self.tokenizer.start]
        stories = [start + own[-CONTEXT_TOKENS:] for own in self.tokenizer.tokens([" ".join(c.context) for c in cases])]
        endings = {text: self.tokenizer.encode([text], ENDING_TOKENS)[0] for case in cases for text in case.endings}
        new = [text for text in endings if text not in self._alone]
        alone = self._sums([start] * len(new), [[endings[text]] for text in new])
        self._alone.update((text, total) for text, (total,) in zip(new, alone, strict=True))
        told = self._sums(stories, [[endings[text] for text in case.endings] for case in cases])
        return by_rule(
            [
                Likelihood(total, self._alone[text], len(endings[text]))
                for text, total in zip(case.endings, own, strict=True)
            ]
            for case, own in zip(cases, told, strict=True)
        )

    def _sums(self, contexts: list[Tokens], endings: list[list[Tokens]]) -> list[list[float]]:
        """The log-probability of each context's endings."""
        sums: dict[int, list[float]] = {}
        for batch in _batches(contexts, endings):
            found = self._batch_sums([contexts[i] for i in batch], [own for i in batch for own in endings[i]])
            sums.update(zip(batch, found.view(len(batch), -1).tolist(), strict=True))
        return [sums[i] for i in range(len(contexts))]

    @torch.no_grad()
    def _batch_sums(self, contexts: list[Tokens], endings: list[Tokens]) -> torch.Tensor:
        """Contexts of one length are read once, and their endings share the cache."""
        stories, copies, cache = torch.tensor(contexts, device=self.lm.device), len(endings) // len(contexts), None
        wanted = pad_sequence(list(map(torch.tensor, endings)), batch_first=True, padding_value=-1).to(self.lm.device)
        if stories.shape[1] > 1:
            cache = self.lm.base_model(stories[:, :-1], use_cache=True).past_key_values
            cache.reorder_cache(torch.arange(len(stories), device=stories.device).repeat_interleave(copies))
        given = torch.cat([stories[:, -1:].repeat_interleave(copies, 0), wanted[:, :-1].clamp(min=0)], 1)
        logits = self.lm(given, past_key_values=cache).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), wanted.flatten(), ignore_index=-1, reduction="none"
        )
        return -losses.view_as(wanted).sum(1)


def _batches(contexts: list[Tokens], endings: list[list[Tokens]]) -> Iterator[list[int]]:
    order = sorted(range(len(contexts)), key=lambda i: (len(contexts[i]), max(map(len, endings[i]))))
    for _, group in groupby(order, lambda i: len(contexts[i])):
        alike = list(group)
        yield from (alike[i : i + BATCH_CASES] for i in range(0, len(alike), BATCH_CASES))
