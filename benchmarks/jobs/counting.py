"""Counting the tokens of a large file."""

import sys

import corpus
from harness import GPT2, PEERS, compare, data_file, ours, peak_memory, process, report, script


def run():
    file = data_file("10MB.txt", corpus.mixed(10_000_000))
    for model, name, peer in [
        ("gpt-4o", "ttok", process(PEERS / "ttok", "-m", "gpt-4o", stdin=file)),
        ("gpt2", "AutoTokenizer script", script("count_tokens.py", GPT2, stdin=file)),
    ]:
        for mode, flags in (("warm", []), ("no worker", ["--no-worker"])):
            count = ours("tokenize", "--count", "-m", model, *flags, stdin=file)
            compare(
                f"`tokenize --count -m {model}`, 10 MB, {mode}", name, peer, count, rounds=5 if name == "ttok" else 1
            )
            if int(count.output) != int(peer.output):
                sys.exit(f"the counts differ: {count.output} and {peer.output}")

    for size, path in ((10, file), (100, data_file("100MB.txt", corpus.mixed(100_000_000)))):
        seconds, megabytes = peak_memory("tokenize", "--count", "-m", "gpt-4o", "-i", path)
        report(f"`tokenize --count -m gpt-4o`, {size} MB", "", "", f"{seconds:.1f} s, {megabytes:.0f} MB", "")
