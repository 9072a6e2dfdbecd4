"""Nearest tokens and sentence vectors. Each race ends with a check that both sides gave the same answer."""

import corpus
import numpy as np
from harness import DATA, GPT2, compare, data_file, loaded, ours, script, stop_worker

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def run():
    peer = script("neighbors.py", GPT2, "cat")
    for state, before in (("nothing running", stop_worker), ("warm", None)):
        own = ours("embed", "cat", "--neighbors", "-m", GPT2, "--get", "id", before=before)
        compare(f"A word's neighbours, {state}", "transformers", peer, own, rounds=2)
        assert own.output.split() == peer.output.split()

    theirs, mine = DATA / "peer-vectors.npy", DATA / "vectors.npy"
    for job, count, timed in (("One sentence's vector", 1, script), ("500 sentence vectors, loaded", 500, loaded)):
        lines = data_file("vector-sentences.txt", "\n".join(corpus.sentences(count)))
        own = ours("embed", "-m", MINILM, "--device", "cpu", "-i", lines, "-o", mine)
        compare(job, "sentence-transformers", timed("sentence_vectors.py", MINILM, lines, theirs), own, rounds=2)
        assert np.allclose(np.load(mine), np.load(theirs), atol=1e-5)
