"""Time and memory as the input grows, and the worker's memory as requests go by."""

import random
import time

import corpus
from harness import PYTHIA, data_file, ours, peak_memory, report

WEIGHTS = 124_439_808 * 4 / 1e6  # GPT-2's, in megabytes


def run():
    def measure(job, file, *flags):
        seconds, megabytes = peak_memory("loss", "-m", PYTHIA, "-i", file, *flags)
        report(f"`loss` on Pythia-70m, {job}, loading included", "", "", f"{seconds:.1f} s, {megabytes:.0f} MB", "")

    for count in (2_000, 20_000):
        measure(f"{count:,} lines", data_file("lines.txt", "\n".join(corpus.prompts(count))))
    for size in (20_000, 200_000):
        measure(f"one text of {size // 1000} kB", data_file("text.txt", corpus.mixed(size)), "--whole")

    lengths, status = random.Random(0), ours("worker", "status", "--get", "memory")
    for request in range(1, 1_001):
        command = ("logits", "loss")[request % 2]
        ours(command, "--", corpus.prose()[request : request + lengths.randint(10, 600)])()
        if request in (100, 1_000):
            time.sleep(2)
            status()
            held = f"{int(status.output) / 1e6:.0f} MB"
            report(
                f"The worker with GPT-2, after {request:,} requests", "limit", f"{1.3 * WEIGHTS + 600:.0f} MB", held, ""
            )
