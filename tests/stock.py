"""The references: plain transformers and tokenizers, with nothing of llmscope's in them."""

import os
from functools import lru_cache

import tokenizers
import torch
import transformers

GPT2 = "openai-community/gpt2"
DISTILGPT2 = "distilbert/distilgpt2"
PYTHIA = "EleutherAI/pythia-70m"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
T5 = "google-t5/t5-small"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
TOLERANCE = 1e-3  # on a log-probability


def folder(name):
    """A local folder as it is, or where a cached model is."""
    if os.path.isdir(name):
        return name
    return os.path.dirname(transformers.utils.cached_file(name, "config.json", local_files_only=True))


@lru_cache(maxsize=6)
def model(name, dtype=torch.float32):
    return transformers.AutoModelForCausalLM.from_pretrained(folder(name), dtype=dtype, attn_implementation="eager")


@lru_cache
def tokenizer(name):
    library = tokenizers.Tokenizer.from_file(os.path.join(folder(name), "tokenizer.json"))
    library.no_padding()
    library.no_truncation()
    return library


def ids(name, text):
    return tokenizer(name).encode(text).ids


def logprobs(name, ids, dtype=torch.float32):
    """[position, vocabulary]: the distribution after each token."""
    with torch.no_grad():
        return model(name, dtype)(torch.tensor([ids])).logits[0].double().log_softmax(-1)


def losses(name, ids):
    """Of every token but the first."""
    return (-logprobs(name, ids)[range(len(ids) - 1), ids[1:]]).tolist()


def tolerance(name, ids):
    """1e-3, or three times stock float32's own error against float64 if that is more."""
    return max(TOLERANCE, 3 * float((logprobs(name, ids) - logprobs(name, ids, torch.float64)).abs().max()))
