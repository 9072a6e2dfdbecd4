"""Tiny random models of many architectures, with their norms and biases randomised too."""

import json

import tokenizers
import torch
import transformers

CONTEXT = 64
ROWS = 320  # more than the tokenizer has tokens, as in real models
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": CONTEXT}
LLAMA_LIKE = SMALL | {"intermediate_size": 48, "num_key_value_heads": 2}
ARCHITECTURES = {
    "gpt2": SMALL,
    "gpt_neo": SMALL | {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "gpt_neox": SMALL | {"intermediate_size": 48},
    "llama": LLAMA_LIKE,
    "mistral": LLAMA_LIKE | {"sliding_window": 4},
    "mixtral": LLAMA_LIKE | {"num_local_experts": 4},
    "qwen3": LLAMA_LIKE | {"head_dim": 16},
    "gemma2": LLAMA_LIKE | {"head_dim": 8, "attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    "cohere": LLAMA_LIKE | {"logit_scale": 0.3},
    "granite": LLAMA_LIKE | {"logits_scaling": 3.0, "embedding_multiplier": 2.0, "residual_multiplier": 0.5},
    "opt": SMALL | {"ffn_dim": 48, "word_embed_proj_dim": 16},
    "phi": LLAMA_LIKE,
    "falcon": SMALL,
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mpt": {"d_model": 32, "n_layers": 2, "n_heads": 4, "max_seq_len": CONTEXT},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}
# These only have their probabilities checked: each does something of its own with weights, positions or the cache.
ODDITIES = {
    "rwkv": {
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "attention_hidden_size": 32,
        "intermediate_size": 48,
        "rescale_every": 1,
    },
    "bamba": LLAMA_LIKE | {"attn_layer_indices": [1], "mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8},
    "minimax": LLAMA_LIKE | {"head_dim": 8, "num_local_experts": 2, "block_size": 4},
    "roberta": SMALL | {"intermediate_size": 48, "is_decoder": True},
    "phi3": LLAMA_LIKE
    | {
        "original_max_position_embeddings": 14,
        "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4},
    },
}
TRAINING_TEXT = "the cat sat on the mat and the dog ate the other hat. Then they went there, thinking nothing."


def byte_tokenizer():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TRAINING_TEXT], trainer)
    return tokenizer


def spaced_tokenizer():
    """Like Llama 2's: a start token, ▁ for spaces and before the text, and bytes for what it does not know."""
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    learner.train_from_iterator([TRAINING_TEXT], tokenizers.trainers.BpeTrainer(vocab_size=55, show_progress=False))
    learned = json.loads(learner.to_str())["model"]
    tokens = ["<s>", "</s>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *learned["vocab"]]
    vocabulary, merges = {token: id for id, token in enumerate(tokens)}, list(map(tuple, learned["merges"]))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(tokens[:3])
    normalizers, decoders = tokenizers.normalizers, tokenizers.decoders
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    )
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def build(folder, architecture="llama", tokenizer=None, seed=0, chat_template=None, **settings):
    """Save a model and its tokenizer in `folder`, and return that as a string."""
    torch.manual_seed(seed)
    special = {"vocab_size": ROWS, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(
        architecture, **special | (ARCHITECTURES | ODDITIES)[architecture] | settings
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer or byte_tokenizer(), bos_token="<s>", eos_token="</s>", chat_template=chat_template
    ).save_pretrained(folder)
    return str(folder)
