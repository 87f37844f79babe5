"""Causal language models with random weights, and the kinds of tokenizer that real ones have."""

from flows.config.data_folder import SAMPLE

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
SPACE_MARK = "\u2581"


def save_tokenizer(folder, spaces):
    """`spaces` is `bytes` as in GPT-2, `prepend` as in Llama 2, or `merge`, whose tokens may span two words."""
    import tokenizers
    import transformers
    from tokenizers import normalizers, pre_tokenizers

    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    if spaces == "bytes":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend(SPACE_MARK), normalizers.Replace(" ", SPACE_MARK)]
        )
    if spaces == "prepend":
        tokenizer.pre_tokenizer = pre_tokenizers.Split(SPACE_MARK, "merged_with_next")
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>", "<s>"], show_progress=False)
    tokenizer.train([f"{SAMPLE}/books/the-ferry.txt"], trainer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>").save_pretrained(folder)


def save_tiny_lm(folder, kind="llama", spaces="bytes", dtype="float32", shard_size="1GB", **changes):
    import torch
    import transformers

    save_tokenizer(folder, spaces)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=400, **{"initializer_range": 0.5} | SIZES | changes)
    transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(
        folder, max_shard_size=shard_size
    )
    return folder
