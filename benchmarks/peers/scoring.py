"""The peers' own ways to score text. Prints the seconds that the work took, loading aside."""

import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

job, name, path = sys.argv[1:]
text = Path(path).read_text(encoding="utf-8")
lines = text.splitlines()


def minicons(method, **options):
    from minicons.scorer import IncrementalLMScorer

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    score = getattr(IncrementalLMScorer(model, "cpu", tokenizer=AutoTokenizer.from_pretrained(name)), method)
    return lambda: [score(lines[at : at + 32], **options) for at in range(0, len(lines), 32)]


def wordsprobability():
    from transformers import GPTNeoXForCausalLM
    from wordsprobability import main, models

    key = "gpt2-small" if "gpt2" in name else name.split("/")[1]
    models.MODELS[key].model_name = name
    GPTNeoXForCausalLM.embed_out = property(GPTNeoXForCausalLM.get_output_embeddings)  # the name that it expects
    model = models.get_model(key)
    model.model.float()
    main.get_model = lambda _: model  # it would load the model again for every call
    return lambda: main.get_surprisal_per_word("\n".join(lines), key)


def with_transformers(work):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return lambda: work(model, lambda text: tokenizer(text, return_tensors="pt").input_ids)


def perplexity(model, encode):
    """Windows of 1,024 tokens, 512 apart, with what was scored before masked out of the labels."""
    ids, scored = encode(text), 0
    for start in range(0, ids.shape[1], 512):
        window = ids[:, start : start + 1024]
        labels = window.clone()
        labels[:, : scored - start] = -100
        model(window, labels=labels).loss.item()
        if (scored := start + window.shape[1]) == ids.shape[1]:
            break


def prompts(model, encode):
    for line in lines:
        model(encode(line)).logits[0, -1].softmax(-1).topk(10)


def greedy(model, encode):
    model.generate(encode(text), max_new_tokens=128, do_sample=False)


def sampled(model, encode):
    model.generate(encode(text), min_new_tokens=128, max_new_tokens=128, do_sample=True, top_k=0)


def continuations(model, encode):
    """Sorted by length, in batches of 32 that are padded on the left."""
    prompts = sorted((encode(line)[0] for line in lines), key=len)
    for at in range(0, len(prompts), 32):
        ids = torch.nn.utils.rnn.pad_sequence(prompts[at : at + 32], True, -1, "left")
        model.generate(ids.clamp(min=0), attention_mask=(ids >= 0).long(), max_new_tokens=16, do_sample=False)


def samples(model, encode):
    model.generate(encode(text), max_new_tokens=40, do_sample=True, top_k=0, num_return_sequences=32)


JOBS = {
    "sentences": lambda: minicons("sequence_score"),
    "words": lambda: minicons("token_score", surprisal=True, bos_token=True, bow_correction=True),
    "wordsprobability": wordsprobability,
}
work = JOBS[job]() if job in JOBS else with_transformers(globals()[job])
start = time.perf_counter()
with torch.no_grad():
    work()
print(time.perf_counter() - start)
