"""Trains the tokenizer (the `bpe` stage) on a reproducible random sample of the training sentences."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from sentencepiece import SentencePieceTrainer

from common import files
from common.errors import InputError
from common.job import Counts, Job
from model.data.chains import PairSource, sample_chains, sources_in
from model.settings import BpeSettings
from model.tokenizer import (
    END,
    NAME,
    PAD,
    PRONOUNS,
    SPECIAL_WORDS,
    START,
    TOKENIZER_FILE,
    UNKNOWN,
    cased_words_of,
    words_of,
)

# Sentences are cut to this length, because SentencePiece silently skips a line of over 4,192 bytes. A character takes
# at most four bytes.
MAX_CHARACTERS = 1000


def train_bpe(job: Job) -> Counts:
    """Trains a SentencePiece BPE model. With `bpe.use_stories`, up to half of the sample comes from ROCStories."""
    settings = job.section("bpe", BpeSettings)
    sample: list[str] = []
    if settings.use_stories:
        stories = sources_in(job.inputs["stories"], "train")
        sample += sample_targets(stories, settings.sample_sentences // 2, settings.seed)
    corpus = sources_in(job.inputs["pairs"], "train")
    sample += sample_targets(corpus, settings.sample_sentences - len(sample), settings.seed)
    files.write_bytes(f"{job.output}/{TOKENIZER_FILE}", train_sentencepiece(sample, settings))
    return {"sentences": len(sample), "pieces": settings.vocab_size}


def list_words(job: Job) -> Counts:
    """Builds a whole-word vocabulary from the most frequent words of the stories. Used if `bpe.words` is true."""
    settings = job.section("bpe", BpeSettings)
    stories = sources_in(job.inputs["stories"], "train")
    sample = list(sample_targets(stories, settings.sample_sentences, settings.seed))
    counts = Counter(word for sentence in sample for word in words_of(sentence))
    words = [word for word, count in counts.most_common(settings.vocab_size) if count >= settings.min_count]
    if settings.mask_names:
        masked = names_in(sample) | PRONOUNS
        words = [NAME, *(word for word in words if word not in masked)]
    files.write_bytes(f"{job.output}/{TOKENIZER_FILE}", (SPECIAL_WORDS + "\n".join(words)).encode())
    return {"words": len(words)}


def names_in(sentences: list[str]) -> set[str]:
    """Returns, in lower case, the words that are always capitalised, or mostly capitalised within a sentence."""
    anywhere: Counter[str] = Counter()
    not_first: Counter[str] = Counter()
    for words in map(cased_words_of, sentences):
        anywhere.update(words)
        not_first.update(words[1:])
    in_lower_case = {word: anywhere[word.lower()] for word in anywhere if word[0].isupper()}
    return {word.lower() for word, count in in_lower_case.items() if count == 0 or count < not_first[word]}


def sample_targets(sources: list[PairSource], size: int, seed: int) -> Iterator[str]:
    """Returns up to `size` sentences, sampled from the targets of the sources' (context, target) pairs."""
    targets = (target for chain in sample_chains(sources, size, seed) for _, target in chain.targets)
    return (target[:MAX_CHARACTERS] for target in islice(targets, size))


def train_sentencepiece(sentences: list[str], settings: BpeSettings) -> bytes:
    proto = io.BytesIO()
    try:
        # Pass an iterator and a writer instead of files. Otherwise the saved model would contain their paths, and so
        # would differ between runs.
        SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=proto,
            model_type="bpe",
            vocab_size=settings.vocab_size,
            byte_fallback=True,
            normalization_rule_name="nmt_nfkc_cf" if settings.lowercase else "nmt_nfkc",
            pad_id=PAD,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            num_threads=1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if maximum := re.search(r"value <= (\d+)", str(error)):
            problem = "large"
            hint = f"{maximum[1]} or less, or provide more text"
        elif minimum := re.search(r"required_chars. \d+ vs (\d+)", str(error)):
            problem = "small"
            hint = f"{minimum[1]} or more"
        else:
            raise
        raise InputError(
            f"bpe.vocab_size = {settings.vocab_size} is too {problem} for the {len(sentences):,} "
            f"training sentences. Set bpe.vocab_size to {hint}."
        ) from None
    return proto.getvalue()
