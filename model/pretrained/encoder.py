"""Turns sentences into vectors with a frozen pretrained encoder. The `encode` stage encodes every story."""

from itertools import islice

import safetensors.torch
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from common import files
from common.events import Progress
from common.job import Config, Counts, Job
from model.data.chains import ChainStream, sources_in
from model.hardware import Hardware, choose_device
from model.networks.matmul import FastMatmulMode
from model.pretrained.batching import same_length_batches
from model.pretrained.checkpoint import load_config, load_network, load_tokenizer, running
from model.pretrained.hub import HubModel
from model.pretrained.settings import EncoderSettings
from model.settings import ComputeSettings

MAX_TOKENS = 512
STORY_SENTENCES = 5
SHARD_STORIES = 2048


def _hub_model(config: Config) -> HubModel:
    return HubModel("encoder", config.section("encoder", EncoderSettings).model)


def check(config: Config, **_: object) -> None:
    """Checks, before any stage runs, that the encoder's config and tokenizer can be loaded."""
    model = _hub_model(config)
    load_tokenizer(model, load_config(model))


class SentenceEncoder:
    def __init__(self, config: Config) -> None:
        self.model = _hub_model(config)
        self.device = choose_device(config.section("compute", ComputeSettings).device)
        encoder_config = load_config(self.model)
        self._tokenizer = load_tokenizer(self.model, encoder_config)
        self._network = load_network(
            transformers.AutoModel, self.model, encoder_config, self.device, torch.float32, unused_modules=("pooler",)
        )
        self._max_tokens = min(MAX_TOKENS, self._tokenizer.model_max_length)
        self.width: int = self._network.config.hidden_size

    def truncates(self, sentences: list[str]) -> bool:
        return any(len(tokens) > self._max_tokens for tokens in self._tokens(sentences, self._max_tokens + 1))

    def _tokens(self, sentences: list[str], limit: int) -> list[list[int]]:
        return self._tokenizer(sentences, truncation=True, max_length=limit, split_special_tokens=True)["input_ids"]

    @torch.no_grad()
    def encode(self, sentences: list[str]) -> Tensor:
        """Returns [sentences, width]: the mean of each sentence's final hidden states."""
        tokens = self._tokens(sentences, self._max_tokens)
        vectors = torch.empty(len(sentences), self.width)
        with running(self.model, self.device), FastMatmulMode():
            for batch in same_length_batches(list(map(len, tokens)), self.device):
                states = self._network(torch.tensor([tokens[i] for i in batch], device=self.device)).last_hidden_state
                vectors[batch] = states.mean(1).cpu()
        return vectors

    def encode_last(self, passages: list[list[str]], count: int) -> Tensor:
        """Returns [passages, count, width]: the vectors of each passage's last sentences, left-padded with zeros."""
        kept = [passage[-count:] or [""] for passage in passages]
        vectors = self.encode([sentence for passage in kept for sentence in passage]).split(list(map(len, kept)))
        return torch.stack([functional.pad(rows, (0, 0, count - len(rows), 0)) for rows in vectors])


def encode_stories(job: Job) -> Counts:
    """Writes the training stories' vectors a shard at a time, so that an interrupted stage resumes."""
    Hardware.set_up(job.section("compute", ComputeSettings))
    encoder = SentenceEncoder(job)
    (source,) = sources_in(job.inputs["stories"], "train")
    # Each story is stored as one `Chain`, whose last target is the final sentence and whose context is the rest.
    chains = islice(ChainStream(source, seed=0), source.chains)
    stories = ([*chain.context, chain.targets[-1][1]] for chain in chains)
    progress = Progress(source.chains, "stories")
    shards = iter(lambda: list(islice(stories, SHARD_STORIES)), [])  # Stops at the first empty shard.
    for number, shard in enumerate(shards):
        url = f"{job.output}/vectors-{number:05}.safetensors"
        if not files.exists(url):
            vectors = encoder.encode_last(shard, STORY_SENTENCES).half()
            files.write_bytes(url, safetensors.torch.save({"vectors": vectors}))
        progress.advance(len(shard))
    return {"stories": source.chains, "width": encoder.width}


def read_story_vectors(folder: str) -> Tensor:
    """Returns [stories, STORY_SENTENCES, width] from an `encode` artifact."""
    shards = (f"{folder}/{name}" for name in files.names_in(folder) if name.endswith(".safetensors"))
    return torch.cat([safetensors.torch.load(files.read_bytes(url))["vectors"] for url in shards]).float()
