"""llama.cpp on GPT-2 in float32, if its programs are on the PATH. Both sides are whole processes."""

import os
import shutil
import sys

import corpus
from harness import DATA, GPT2, compare, data_file, ours, process, script

TEXT = "The capital of France is"


def run():
    if not shutil.which("llama-completion"):
        print("llama.cpp is not on the PATH, so it is left out.", file=sys.stderr)
        return
    text, model = data_file("long.txt", corpus.prose()[:17_800]), DATA / "gpt2.gguf"
    if not model.exists():
        script("to_gguf.py", GPT2, model)()
    shared = ("-m", model, "-t", os.cpu_count(), "-c", 1024, "--no-warmup")

    def completion(tokens, temperature=0):
        flags = ("-n", tokens, "--temp", temperature, "--ignore-eos", "--no-display-prompt")
        return process("llama-completion", *shared, "-p", TEXT, *flags)

    compare("One prompt's next token, warm", "llama.cpp", completion(1), ours("logits", TEXT), rounds=9)
    # It scores the second half of each of four windows. These are as many passes, and every token is scored.
    own = ours("loss", "--whole", "--stride", 1023, "-i", text)
    compare("`loss`, four windows of 1,024", "llama-perplexity", process("llama-perplexity", *shared, "-f", text), own)
    peer, own = completion(128), ours("generate", TEXT, "--max-tokens", 128)
    compare("`generate`, 128 tokens, greedy", "llama.cpp", peer, own, rounds=5)
    assert peer.output.split()[:10] == own.output.split()[:10]
    own = ours("generate", TEXT, "--max-tokens", 128, "--seed", 1, "--get", "stop_reason")
    compare("`generate`, 128 tokens, sampled", "llama.cpp", completion(128, temperature=1), own, rounds=5)
    assert own.output.strip() == "max_tokens"
