"""The least that a transformers script needs to answer one question."""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

job, name, text = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
attention = {"attn_implementation": "eager"} if job == "attention" else {}
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **attention)
ids = tokenizer(text, return_tensors="pt").input_ids
with torch.no_grad():
    if job == "logits":
        print(model(ids).logits[0, -1].softmax(-1).topk(10))
    elif job == "attention":
        print(model(ids, output_attentions=True).attentions[4][0, 3])
    else:
        print(model(ids, labels=ids).loss)
