"""Byte-pair encoding replayed one merge at a time, to show how a vocabulary builds a word."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from llmscope.errors import BadInput
from llmscope.schema.tokenize import Merge

LONGEST_WORD = 1_000  # symbols; a trace lists the whole word after every merge


def replay(
    symbols: list[Any], rank_of: Callable[[Any, Any], int | None], spell: Callable[[Any], bytes]
) -> tuple[list[Merge], list[Any]]:
    """Merge the adjacent pair of lowest rank, leftmost first, until no pair has a rank."""
    if len(symbols) > LONGEST_WORD:
        raise BadInput(f"a word of {len(symbols):,} symbols is too long to trace (at most {LONGEST_WORD:,}).")
    merges: list[Merge] = []
    while True:
        ranks = [rank_of(left, right) for left, right in pairwise(symbols)]
        ranked = [(rank, at) for at, rank in enumerate(ranks) if rank is not None]
        if not ranked:
            return merges, symbols
        rank, at = min(ranked)
        left, right = symbols[at : at + 2]
        symbols = [*symbols[:at], left + right, *symbols[at + 2 :]]
        merges.append(Merge(rank, spell(left), spell(right), [spell(symbol) for symbol in symbols]))
