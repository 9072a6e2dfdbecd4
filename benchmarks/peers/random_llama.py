"""Save a random Llama of 1.1 billion parameters, with SmolLM2's tokenizer."""

import sys

import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

tokenizer, folder = AutoTokenizer.from_pretrained(sys.argv[1]), sys.argv[2]
shape = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 21, "num_key_value_heads": 4}
torch.manual_seed(0)
LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape)).save_pretrained(folder)
tokenizer.save_pretrained(folder)
