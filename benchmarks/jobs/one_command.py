"""One small question, as whole processes."""

import time

from harness import GPT2, PEERS, compare, data_file, ours, process, script, stop_worker

TEXT = "The capital of France is"


def cold():
    stop_worker()
    time.sleep(2)  # lets a virtual machine give the memory back, as it would have by then in real use


def run():
    minimal = "transformers script"
    logits = script("one_prompt.py", "logits", GPT2, TEXT)
    compare("`logits`, no worker", minimal, logits, ours("logits", TEXT, "--no-worker", before=cold), rounds=5)
    compare("`logits`, starting the worker", minimal, logits, ours("logits", TEXT, before=cold), rounds=5)
    compare("`logits`, warm", minimal, logits, ours("logits", TEXT))
    compare("`logits`, warm, drawn", minimal, logits, ours("logits", TEXT, "-f", "table"))
    attention = ours("attention", TEXT, "--layer", 4, "--head", 3)
    compare("`attention`, warm", minimal, script("one_prompt.py", "attention", GPT2, TEXT), attention)
    compare("`loss`, warm", minimal, script("one_prompt.py", "loss", GPT2, TEXT), ours("loss", TEXT))

    file = data_file("prompt.txt", TEXT)
    auto = script("count_tokens.py", GPT2, stdin=file)
    compare("`tokenize`, no worker", "AutoTokenizer script", auto, ours("tokenize", TEXT, "--no-worker"))
    ttok = process(PEERS / "ttok", "-m", "gpt-4o", TEXT)
    compare("`tokenize -m gpt-4o`, warm", "ttok", ttok, ours("tokenize", TEXT, "-m", "gpt-4o"), rounds=9)
