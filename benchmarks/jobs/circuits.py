"""The logit lens and attribution on GPT-2, against TransformerLens. Both sides must find the same numbers.

TransformerLens pins an older transformers, so it has its own environment: the peers' folder with `-tl` added.
"""

import sys

from harness import GPT2, HERE, PEER_ENV, PEERS, compare, ours, process

PYTHON = PEERS.parent.with_name(f"{PEERS.parent.name}-tl") / "bin" / "python"
PROMPT = "When Mary and John went to the store, John gave a drink to"
SOURCE = "When Mary and John went to the store, Mary gave a drink to"
LENS = ("lens", PROMPT, "--bos", "-m", GPT2, "--get", "rank,prob")
ATTRIBUTE = ("attribute", PROMPT, "--bos", "-m", GPT2, "--target", "Mary", "--versus", "John")


def race(title, job, llmscope, kept, *source, loading=True, tolerance=2e-3):
    """`kept` is the first field of those of llmscope's rows that the peer works out too."""
    script = HERE / "peers" / "tl_circuits.py"
    whole = process(PYTHON, "-P", script, job, PROMPT, "Mary", "John", *source, env=PEER_ENV)

    def peer():
        seconds = whole()
        return seconds if loading else float(whole.output.split()[-1])

    name = "TransformerLens script" if loading else "TransformerLens hooks, loading aside"
    compare(title, name, peer, llmscope, rounds=3 if loading else 1)
    theirs = map(float, whole.output.splitlines()[-2].split())
    own = [float(value) for key, value in map(str.split, llmscope.output.splitlines()) if key == kept]
    if (gap := max(abs(a - b) for a, b in zip(own, theirs, strict=True))) > tolerance:
        sys.exit(f"{title}: the two differ by {gap:.4f}")


def run():
    def attribute(*flags):
        return ours(*ATTRIBUTE, "--get", "component,effect", *flags)

    race("Logit lens, warm", "lens", ours(*LENS), "1")
    # TransformerLens moves the values' biases out of the heads.
    race("Direct attribution, warm", "direct", attribute(), "head", tolerance=0.2)
    race("Ablate 144 heads", "ablate", attribute("--method", "ablate"), "head", loading=False)
    patch = attribute("--method", "patch", "--source", SOURCE)
    race("Patch 144 heads", "patch", patch, "head", SOURCE, loading=False)
