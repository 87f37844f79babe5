"""Scores endings with an NLI model, which reads the story as a premise and each ending as a hypothesis.

A case is a story with its candidate endings. Its optional `lead_in` is the start of the sentence that each ending
finishes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from common.cases import Case
from common.errors import InputError
from common.job import Config
from model.evaluation.rules import continuations
from model.evaluation.system import Scores, System, by_case
from model.hardware import choose_device, compute_dtype
from model.networks.matmul import FastMatmulMode
from model.pretrained import deberta
from model.pretrained.batching import same_length_batches
from model.pretrained.checkpoint import load_config, load_network, load_tokenizer, running
from model.pretrained.hub import HubModel
from model.pretrained.settings import NliSettings
from model.settings import ComputeSettings

LABELS = ("entailment", "neutral", "contradiction")
MAX_TOKENS = 512
# `NliOutputs.states` skips this many top layers, because they encode little more than the three labels.
SKIPPED_TOP_LAYERS = 2


class NliOutputs(NamedTuple):
    """Holds a row for each ending."""

    # In the order of LABELS.
    logits: Tensor
    # The mean hidden state of the ending's tokens.
    states: Tensor


def _nli_hub_model(job: Config) -> HubModel:
    return HubModel("nli", job.section("nli", NliSettings).model)


def check(job: Config, **_: object) -> None:
    """Checks, before any stage runs, that the model has the three NLI labels and a usable tokenizer."""
    model = _nli_hub_model(job)
    config = load_config(model)
    _label_columns(config, model.name)
    load_tokenizer(model, config)


def _label_columns(config: Any, model: str) -> list[int]:
    columns = {name.lower(): column for column, name in config.id2label.items()}
    if not columns.keys() >= set(LABELS):
        raise InputError(
            f"nli.model: {model} has the labels {', '.join(columns)}. Choose an NLI model, or name its labels "
            f"{', '.join(LABELS)} under id2label in its config.json."
        )
    return [columns[label] for label in LABELS]


class Entailment(System):
    """Scores each ending by how well it agrees with the story, using an NLI model zero-shot."""

    sees_parts = True

    def __init__(self, job: Config) -> None:
        super().__init__(job)
        model = _nli_hub_model(job)
        self._hub_model = model
        config = load_config(model)
        self._columns = _label_columns(config, model.name)
        self._tokenizer = load_tokenizer(model, config, truncation_side="left")
        self._max_tokens = min(MAX_TOKENS, self._tokenizer.model_max_length, config.max_position_embeddings)
        self._device = choose_device(job.section("compute", ComputeSettings).device)
        self._fast_path = deberta.is_deberta_v3(config)
        if self._fast_path:
            self._network = self._load(config, compute_dtype(self._device, job.section("nli", NliSettings).precision))
            with running(model, self._device):
                self._fast_path = deberta.can_run(self._network)
        if not self._fast_path:
            self._network = self._load(config, torch.float32)
        self.note = model.provenance()
        self.contaminated = model.is_contaminated()

    def _load(self, config: Any, dtype: torch.dtype) -> Any:
        return load_network(
            transformers.AutoModelForSequenceClassification, self._hub_model, config, self._device, dtype
        )

    def score(self, cases: list[Case]) -> Scores:
        entailment, neutral, contradiction = self.predict(cases).logits.double().log_softmax(1).T
        by_rule = {
            # Neutral counts as much as entailment. A right ending adds something new, so it is neutral as often as it
            # is entailed.
            "consistency": (entailment + neutral) / 2 - contradiction,
            "least-contradiction": -contradiction,
            "entailment-less-contradiction": entailment - contradiction,
            "most-entailment": entailment,
        }
        return {rule: by_case(scores.tolist(), cases) for rule, scores in by_rule.items()}

    def truncates(self, case: Case) -> bool:
        return any(pair.overflowing for pair in self._encoded([case]).encodings)

    def _encoded(self, cases: list[Case]) -> Any:
        pairs = [pair for case in cases for pair in _pairs(case)]
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        return self._tokenizer(
            premises, hypotheses, truncation=True, max_length=self._max_tokens, split_special_tokens=True
        )

    def predict(self, cases: list[Case]) -> NliOutputs:
        with torch.no_grad(), running(self._hub_model, self._device):
            return self._predict(self._encoded(cases))

    def _predict(self, encoded: Any) -> NliOutputs:
        logits = torch.empty(len(encoded.encodings), len(LABELS))
        states = torch.empty(len(encoded.encodings), self._network.config.hidden_size)
        for batch in same_length_batches(list(map(len, encoded.encodings)), self._device):
            inputs = {name: torch.tensor([rows[i] for i in batch]).to(self._device) for name, rows in encoded.items()}
            sequence_ids = [encoded.sequence_ids(i)[:-1] for i in batch]  # 0 is the premise, and 1 the hypothesis.
            # The mask includes the final separator token, so that even an empty ending has a state.
            in_ending = torch.tensor([[sequence_id == 1 for sequence_id in row] + [True] for row in sequence_ids])
            with FastMatmulMode():
                batch_logits, layers = self._forward(inputs)
            logits[batch] = batch_logits[:, self._columns].cpu()
            hidden = layers[max(0, len(layers) - 1 - SKIPPED_TOP_LAYERS)].float().cpu()
            states[batch] = (hidden * in_ending[..., None]).sum(1) / in_ending.sum(1, keepdim=True)
        return NliOutputs(logits, states)

    def _forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Returns the logits, and the hidden states of the embeddings and of each layer."""
        if self._fast_path:
            layers = deberta.hidden_states(self._network, inputs["input_ids"], inputs.get("token_type_ids"))
            return deberta.logits(self._network, layers[-1]), layers
        outputs = self._network(**inputs, output_hidden_states=True)
        return outputs.logits, outputs.get("hidden_states") or outputs.decoder_hidden_states


def _pairs(case: Case) -> Iterator[tuple[str, str]]:
    """Yields a premise and a hypothesis for each ending: by default, the story and the ending.

    If text follows the ending, that text is the hypothesis, and the ending is appended to the premise.
    """
    for scored_case in continuations(case) or [case.joined()]:
        premise = " ".join(scored_case.context) or case.lead_in
        for hypothesis in scored_case.endings:
            yield premise, hypothesis
