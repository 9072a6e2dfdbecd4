"""Tokens a second in training the default model, beside transformers' Trainer on the same model and batches."""

import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from corpus import mixed
from harness import LLMSCOPE, data_file, loaded, report

STEPS, BATCH, WINDOW = 100, 16, 64
ROUNDS = 3


def our_speed(corpus, *options):
    """As the command reports it: over its steps, without loading and reports, like the peer's."""
    arguments = ["-i", corpus, "--steps", STEPS, "--batch", BATCH, "--window", WINDOW, "--device", "cpu", *options]
    done = subprocess.run([LLMSCOPE, "train", *map(str, arguments)], capture_output=True, text=True, check=True)
    return int(re.search(r"([\d,]+) tokens a second", done.stderr)[1].replace(",", ""))


def run():
    corpus = data_file("training.txt", mixed(1_000_000))
    for dtype in ("float32", "bfloat16"):
        compare(corpus, dtype)


def compare(corpus, dtype):
    theirs, ours = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            ours.append(our_speed(corpus, "--save", folder, "--report-every", STEPS, "--dtype", dtype))
            theirs.append(STEPS * BATCH * WINDOW / loaded("trainer.py", folder, corpus, STEPS, BATCH, dtype)())
    peer, own = statistics.median(theirs), statistics.median(ours)
    job = f"Train 4 layers of width 128 in {dtype}"
    report(job, "transformers Trainer", f"{peer:,.0f} tokens/s", f"{own:,.0f} tokens/s", f"{own / peer:.1f}×")
