"""Runs datatrove's MinHash deduplication and n-gram decontamination.

Usage: `python -m benchmarks.datatrove_recipe TOKENIZER DOCUMENTS STORIES OUT`. TOKENIZER is `spacy` (datatrove's
default for English) or `split`. DOCUMENTS is a folder of Parquet files, and STORIES has a held-out story on each line.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.hashing import create_hash_func
from datatrove.utils.text import ngrams, simplify_text
from datatrove.utils.word_tokenizers import SpaCyTokenizer, WordTokenizer

# The n-gram size of the `pairs` stage.
DECONTAMINATION = NGramsDecontConfig(n_grams=13)


class SplitTokenizer(SpaCyTokenizer):
    """Splits at spaces. This is enough, because datatrove removes punctuation first, and much faster than spaCy."""

    def word_tokenize(self, text: str) -> list[str]:
        return text.split()


def write_index(stories: list[str], tokenizer: WordTokenizer, folder: Path) -> None:
    """Writes the stories' n-grams as datatrove's own indexer does. That indexer needs lighteval and a network."""
    hash_of = create_hash_func(DECONTAMINATION.hash_config)
    tokenised = (tokenizer.word_tokenize(simplify_text(story)) for story in stories)
    hashes = {hash_of(" ".join(ngram)) for words in tokenised for ngram in ngrams(words, DECONTAMINATION.n_grams)}
    folder.mkdir(parents=True)
    np.array(list(hashes), np.uint64).tofile(folder / "cloze.index.hashes")


def main(tokenizer_name: str, documents: str, stories: str, out: str) -> None:
    tokenizer = {"spacy": SpaCyTokenizer, "split": SplitTokenizer}[tokenizer_name]("en")

    def run(name: str, *steps: Any, tasks: int = 1) -> None:
        LocalPipelineExecutor(list(steps), tasks=tasks, workers=1, logging_dir=f"{out}/logs/{name}").run()

    write_index(Path(stories).read_text("utf-8").splitlines(), tokenizer, Path(out, "index"))
    run("sign", ParquetReader(documents), minhash.MinhashDedupSignature(f"{out}/signatures", language=tokenizer))
    buckets = minhash.MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets")
    run("match", buckets, tasks=minhash.MinhashConfig().num_buckets)
    run("cluster", minhash.MinhashDedupCluster(f"{out}/buckets", f"{out}/duplicates"))
    run(
        "filter",
        ParquetReader(documents),
        minhash.MinhashDedupFilter(f"{out}/duplicates"),
        NGramsDecontFilter(f"{out}/index", DECONTAMINATION, language=tokenizer),
        ParquetWriter(f"{out}/kept"),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
