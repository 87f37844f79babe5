"""Inference models with random weights."""

from flows.config.data_folder import SAMPLE

SIZES = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32, "num_hidden_layers": 3}
DEBERTA_V3 = {
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "position_buckets": 16,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "pooler_hidden_size": 16,
}


def save_tiny_nli(folder, kind="deberta-v2", labels=("contradiction", "ENTAILMENT", "neutral"), **changes):
    import tokenizers
    import torch
    import transformers

    pieces, marks = tokenizers.ByteLevelBPETokenizer(), ["[PAD]", "[CLS]", "[SEP]"]
    pieces.train([f"{SAMPLE}/rocstories/stories.csv"], 400, special_tokens=marks, show_progress=False)
    tokenizer = tokenizers.Tokenizer.from_str(pieces.to_str())
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    torch.manual_seed(0)
    settings = SIZES | (DEBERTA_V3 if kind == "deberta-v2" else {}) | changes
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=400, initializer_range=0.5, id2label=dict(enumerate(labels)), **settings
    )
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc0-1.0\n---\n")
    return folder
