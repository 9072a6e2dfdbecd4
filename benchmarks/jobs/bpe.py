"""Learning 1,000 merges, beside the tokenizers library's trainer; and memory as the corpus grows."""

from corpus import mixed
from harness import compare, data_file, duration, ours, peak_memory, report, script

MERGES = 1_000


def run():
    corpus = data_file("bpe-1MB.txt", mixed(1_000_000))
    compare(
        f"bpe: {MERGES:,} merges from 1 MB",
        "tokenizers' BpeTrainer",
        script("tokenizers_bpe.py", corpus, MERGES),
        ours("bpe", "-i", corpus, "--merges", MERGES),
    )
    # Memory follows the different words, and these two corpora have the same ones.
    path = data_file("bpe-large.txt", mixed(10_000_000))
    text = path.read_bytes()
    for copies in (1, 10):
        with path.open("wb") as file:
            file.writelines([text] * copies)
        seconds, peak = peak_memory("bpe", "-i", path, "--merges", MERGES)
        report(f"bpe: the same from {10 * copies} MB", "", "", f"{duration(seconds)}, {peak:.0f} MB of memory", "")
    path.unlink()
