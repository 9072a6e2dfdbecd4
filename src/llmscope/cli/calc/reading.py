"""Numbers, vectors and matrices as people type them."""

import math
import re
from contextlib import suppress

from llmscope.cli.flags import InputFlags, OutputFlags
from llmscope.cli.inputs import Source
from llmscope.cli.run import run
from llmscope.errors import Error
from llmscope.schema.calc import Calculation, Matrix, Vector
from llmscope.schema.requests import require

SUFFIXES = {"%": "e-2", "k": "e3", "K": "e3", "M": "e6", "B": "e9", "T": "e12"}


def calculate(request: Calculation, output: OutputFlags) -> int:
    return run(request, Source.nothing(), output)


def refuse_flags(arguments: list[str]) -> None:
    """So that -1 can be an argument, the parser lets unknown flags through as arguments too."""
    for word in arguments:
        if re.fullmatch(r"--?[A-Za-z][\w-]*(=.*)?", word) and word.lower() not in ("-inf", "-nan"):
            raise Error(f"there is no option {word.partition('=')[0]} here. See --help.")


def number(word: str, name: str) -> float:
    """-0.5, 1e-3, 90%, 405B or 1/3."""
    plain = word.strip().replace("−", "-")
    with suppress(ValueError, ZeroDivisionError):
        if plain[-1:] in SUFFIXES:
            return float(plain[:-1] + SUFFIXES[plain[-1]])
        above, slash, below = plain.partition("/")
        if not slash:
            return float(plain)
        if math.isfinite(float(below)):
            return float(above) / float(below)
    raise Error(f"{name}: {word[:40]!r} is not a number. Write it like 2, -0.5, 1e-3, 1/3, 90% or 405B.")


def vector(text: str, name: str) -> Vector:
    """Numbers with commas or white space between them, in brackets or not."""
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    require(
        not (re.search(r"\d,\d", inner) and re.search(r"[^,\s]\s+[^,\s]", inner)),
        f"{name}: both commas and spaces or lines separate these numbers, so 1,5 could be one number or two. "
        "Write decimals with a point, and use one kind of separator.",
    )
    return [number(word, name) for word in re.split(r"\s*,\s*|\s+", inner)] if inner else []


def matrix(texts: list[str], name: str) -> Matrix:
    """A row for each text; within one, `;`, a line break or brackets also divide rows."""
    return [vector(row, name) for text in texts for row in re.split(r"[;\n]|\]\s*(?:,\s*)?\[", text.strip(" \n;"))]


def given_or_piped(arguments: list[str] | None) -> list[str]:
    """The arguments, or with none, stdin as one."""
    refuse_flags(arguments or [])
    if arguments and arguments != ["-"]:
        return arguments
    return [
        record.input.text for chunk in Source(InputFlags(arguments, whole=True)).chunks() for record in chunk.records
    ]


def numbers(arguments: list[str] | None, name: str) -> Vector:
    return vector(" ".join(given_or_piped(arguments)), name)
