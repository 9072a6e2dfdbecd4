"""Inputs made from what ships with Python: the prose of its reference manual, and its own source."""

import random
import re
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics


@cache
def prose():
    paragraphs = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    return "\n\n".join(dict.fromkeys(part for part in paragraphs if re.fullmatch(r"[A-Z][^=|*>]{60,}\.", part)))


def sentences(count, seed=0):
    """Sentences of 3 to 60 words, in random order; they repeat only once all have been used."""
    found = [each for each in re.split(r"(?<=\.)\s+", prose()) if 3 <= len(each.split()) <= 60]
    random.Random(seed).shuffle(found)
    return [found[at % len(found)] for at in range(count)]


def prompts(count):
    """The openings of sentences, 3 to 12 words long."""
    lengths = random.Random(1)
    return [" ".join(each.split()[: lengths.randint(3, 12)]) for each in sentences(count, seed=1)]


def mixed(size):
    """`size` characters of code and prose, in turns."""
    parts, total = [], 0
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    while total < size:
        for at, path in enumerate(sources):
            code, start = path.read_text(encoding="utf-8"), at * 7919 % len(prose())
            parts += [code, prose()[start : start + len(code)]]
            total += len(parts[-1]) + len(code)
    return "\n".join(parts)[:size]
