"""Time every command and mode, small and large, through each interface. It is for finding the worst gap.

python benchmarks/survey.py [MODEL [WORD]]   # only the cases whose command or input has WORD in it
"""

import os
import re
import shlex
import sys
import tempfile
import time

import corpus
from harness import GPT2, data_file, duration, ours, report, stop_worker

import llmscope

WORDS = list(dict.fromkeys(re.findall(r"\b[a-z]{3,}\b", corpus.mixed(2_000_000))))
INPUTS = {
    "a sentence": ["The old bridge that the engineers had closed last winter was opened again"],
    "2 words": WORDS[:2],
    "1,000 words": WORDS[:1000],
    "100 lines": corpus.sentences(100, seed=9),
    "800 characters": [" ".join(corpus.prose()[30_000:30_800].split())],
    "4 kB": [" ".join(corpus.prose()[40_000:44_300].split())],  # about 1,000 tokens
    "2.5 MB": [corpus.mixed(2_500_000)],  # about a million
}
PROMPTS = ("a sentence", "100 lines")
# The command line, the same in Python, and the inputs to try.
CASES = [
    ("tokenize", {}, ("a sentence", "2.5 MB")),
    ("tokenize --count", {"show": "count"}, ("2.5 MB",)),
    ("tokenize --trace", {"show": "trace"}, ("a sentence", "4 kB")),
    ("embed", {}, ("2 words", "1,000 words")),
    ("embed --neighbors", {"neighbors": True}, ("2 words", "1,000 words")),
    ("embed --plot", {"plot": True}, ("1,000 words",)),
    ("embed --layer 3", {"layer": 3}, PROMPTS),
    ("similarity", {}, ("2 words", "1,000 words")),
    ("attention", {}, ("a sentence", "4 kB")),
    ("attention --layer 4 --head 2", {"layer": 4, "head": 2}, ("a sentence", "4 kB")),
    ("attention --layer 4 --head all", {"layer": 4, "head": "all"}, ("a sentence", "800 characters")),
    ("attention --by word", {"by": "word"}, ("a sentence", "4 kB")),
    ("attention --find previous", {"find": "previous"}, ("a sentence", "4 kB")),
    ("logits", {}, (*PROMPTS, "4 kB")),
    ("logits -n 0", {"top": 0}, ("a sentence",)),
    ("logits --each", {"each": True}, ("a sentence", "4 kB")),
    ("logits --top-p 0.9", {"top_p": 0.9}, PROMPTS),
    ("logits --target unbelievably --target no", {"target": ["unbelievably", "no"]}, PROMPTS),
    ("generate --max-tokens 16", {"max_tokens": 16}, PROMPTS),
    ("generate --samples 16 --top-p 0.9 --seed 0", {"samples": 16, "top_p": 0.9, "seed": 0}, ("a sentence",)),
    ("generate --trace", {"trace": True}, ("a sentence",)),
    ("loss", {}, (*PROMPTS, "4 kB")),
    ("loss --by token", {"by": "token"}, (*PROMPTS, "4 kB")),
    ("loss --by word", {"by": "word"}, (*PROMPTS, "4 kB")),
    ("lens", {}, ("a sentence", "4 kB")),
    ("lens --each", {"each": True}, ("a sentence", "800 characters")),
    ("lens --neurons", {"neurons": True}, ("a sentence", "4 kB")),
    ("attribute --target the", {"target": "the"}, ("a sentence", "4 kB")),
    ("attribute --target the --method ablate", {"target": "the", "method": "ablate"}, ("a sentence",)),
    ("attribute --target the --method gradient", {"target": "the", "method": "gradient"}, ("a sentence",)),
]


def in_python(function, texts, **options):
    start = time.perf_counter()
    function(texts, **options)
    return time.perf_counter() - start


def survey(model=GPT2, word=""):
    report("Command", "Input", "Cold", "Warm", "Warm, drawn", "Python")
    report(*["---"] * 6)
    ours("logits", "a", "-m", model)()
    llmscope.logits("a", model=model)
    for command, options, inputs in CASES:
        function = getattr(llmscope, command.split()[0])
        for name in (name for name in inputs if word in command or word in name):
            file = data_file("survey.txt", "\n".join(INPUTS[name]))
            arguments = (*shlex.split(command), "-m", model, "-i", file)
            small = name in ("a sentence", "2 words")
            cold = duration(ours(*arguments, "--no-worker")()) if small else ""
            timers = [ours(*arguments, "-f", "tsv"), ours(*arguments, "-f", "table")]
            warm = [min(timer() for _ in range(1 + small)) for timer in timers]
            python = min(in_python(function, INPUTS[name], model=model, **options) for _ in range(1 + small))
            report(f"`{command}`", name, cold, *map(duration, [*warm, python]))


with tempfile.TemporaryDirectory() as runtime:
    os.environ["LLMSCOPE_RUNTIME_DIR"] = runtime
    try:
        survey(*sys.argv[1:])
    finally:
        stop_worker()
