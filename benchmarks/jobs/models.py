"""The main jobs on other models than GPT-2, both sides in float32."""

import corpus
from harness import compare, data_file, loaded, other_models, ours, script, stop_worker

TEXT = "The capital of France is"


def run():
    for name, model in other_models().items():
        race(name, model, *((40, 4_000) if "1.1B" in name else (200, 17_800)))
        stop_worker()


def race(name, model, sentences, characters):
    def versus(job, peer_name, peer_job, text, *arguments):
        file = data_file("model-input.txt", text)
        own = ours(*arguments, "-m", model, stdin=file)
        compare(f"{job}, {name}", peer_name, loaded("scoring.py", peer_job, model, file), own, rounds=1)

    peer = script("one_prompt.py", "logits", model, TEXT)
    compare(
        f"`logits`, no worker, {name}", "transformers script", peer, ours("logits", TEXT, "-m", model, "--no-worker"), 2
    )
    compare(f"`logits`, warm, {name}", "transformers script", peer, ours("logits", TEXT, "-m", model), 2)
    lines = "\n".join(corpus.sentences(sentences, seed=5))
    versus(f"`loss`, {sentences} sentences", "minicons, batches of 32", "sentences", lines, "loss")
    text = corpus.prose()[-characters:]
    versus(
        "`loss`, one long text", "transformers' sliding window", "perplexity", text, "loss", "--whole", "--window", 1024
    )
    versus(
        "`generate`, 128 tokens, greedy",
        "transformers' `generate`",
        "greedy",
        TEXT,
        "generate",
        "--whole",
        "--max-tokens",
        128,
    )
