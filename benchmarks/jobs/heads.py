"""Searching GPT-2's 144 heads, as whole processes, with llmscope's worker warm."""

import sys

from harness import GPT2, HERE, PEER_ENV, PEERS, compare, ours, process

TEXT = "The cat is big, it must have eaten a lot."
BEST = ("-m", GPT2, "-n", 1, "--get")


def transformer_lens(*question):
    """It needs an older transformers, and so lives in an environment beside the other peers'."""
    return process(f"{PEERS.parent}-tl/bin/python", "-P", HERE / "peers" / "tl_heads.py", GPT2, *question, env=PEER_ENV)


def run():
    peer = transformer_lens(TEXT, 5, 1)
    search = ours("attention", TEXT, "--from", "it", "--to", "cat", *BEST, "layer,head,weight")
    compare("The head in which one word looks at another, warm", "TransformerLens", peer, search)
    if any(
        abs(float(a) - float(b)) > 1e-3 for a, b in zip(peer.output.split()[-3:], search.output.split(), strict=True)
    ):
        sys.exit(f"the answers differ: {peer.output} and {search.output}")

    induction = ours("attention", "--find", "induction", *BEST, "layer,head,score")
    compare("Find induction heads, warm", "TransformerLens", transformer_lens(), induction)
