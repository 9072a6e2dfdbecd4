"""Timing llmscope and a peer in turn, so that both meet the same machine.

A contestant is a function that does the job once and returns the seconds that it took.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
DATA = HERE / ".data"
LLMSCOPE = Path(sys.executable).with_name("llmscope")
PEERS = Path(os.environ.get("PEERS", HERE / ".peers")) / "bin"
GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-70m"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The peers get to skip their network requests, as llmscope does by itself.
PEER_ENV = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(HERE)}


def process(*command, stdin=None, before=None, env=None):
    """A whole process, from start to exit. `stdin` is a file; `before` runs first, untimed."""

    def contestant():
        if before:
            before()
        with open(stdin or os.devnull, "rb") as source:
            start = time.perf_counter()
            done = subprocess.run(list(map(str, command)), stdin=source, capture_output=True, env=env)
            seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr.decode()[-2000:]}")
        contestant.output = done.stdout.decode()
        return seconds

    return contestant


def ours(*arguments, **options):
    return process(LLMSCOPE, *arguments, **options)


def script(name, *arguments, **options):
    """A script in peers/, as a whole process."""
    return process(PEERS / "python", "-P", HERE / "peers" / name, *arguments, env=PEER_ENV, **options)


def loaded(name, *arguments):
    """A script in peers/ that times its own work, loading aside, and prints the seconds last."""
    whole = script(name, *arguments)

    def contestant():
        whole()
        return float(whole.output.split()[-1])

    return contestant


def stop_worker():
    subprocess.run([LLMSCOPE, "worker", "stop"], capture_output=True, check=True)


def data_file(name, text):
    DATA.mkdir(exist_ok=True)
    (DATA / name).write_text(text, encoding="utf-8")
    return DATA / name


def other_models():
    """Names and models. The largest is random, and takes 4.5 GB in .data."""
    large = DATA / "llama-1b"
    if not (large / "tokenizer.json").exists():
        script("random_llama.py", SMOLLM2, large)()
    return {"Pythia-70m": PYTHIA, "SmolLM2-135M": SMOLLM2, "a 1.1B Llama": large}


def compare(job, peer_name, peer, llmscope, rounds=3):
    """Print a row of medians. llmscope runs once beforehand, so that a warm job is warm."""
    llmscope()
    theirs, own = (
        statistics.median(times) for times in zip(*[(peer(), llmscope()) for _ in range(rounds)], strict=True)
    )
    report(job, peer_name, duration(theirs), duration(own), f"{theirs / own:.1f}×")


def report(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def peak_memory(*arguments):
    """Seconds and peak megabytes of one command that does its own computing."""
    # A child's peak starts from its parent's, so a small process stands between it and this one.
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    env = os.environ | {"LLMSCOPE_KEEP_ALIVE": "0"}
    measured = process(sys.executable, "-S", "-c", between, LLMSCOPE, *arguments, env=env)
    return measured(), int(measured.output) / 1000
