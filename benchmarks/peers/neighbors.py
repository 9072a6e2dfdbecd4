"""A word's ten nearest tokens, with transformers."""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

name, word = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
table = AutoModel.from_pretrained(name).get_input_embeddings().weight.detach()
ids = tokenizer(" " + word).input_ids
cosines = torch.cosine_similarity(table, table[ids].mean(0), dim=1)
cosines[ids] = -1
print(*cosines.topk(10).indices.tolist())
